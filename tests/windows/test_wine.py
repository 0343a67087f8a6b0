"""Random environments, run by real Windows CPython under wine and compared with the simulation.

LIBAUDIT_WINE_CASES=500 takes a larger sample.
"""

import json
import os
import random
import subprocess
from pathlib import Path

from libaudit.audit.options import Options
from libaudit.audit.session import open_session
from libaudit.process.run import Request
from tests.support.tools import missing, offline, tool
from tests.windows.building import dll, put

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "libaudit-tests/windows"
CASES = int(os.environ.get("LIBAUDIT_WINE_CASES", "10"))
PACKAGES, NAMES = ("one", "two", "three"), ("top", "middle", "bottom")
STEPS = 8
FLAGS = (0x100, 0x200, 0x400, 0x800, 0x1000)
"""LoadLibraryEx's, each for one kind of folder. The first takes a whole path."""

PROGRAM = """
import ctypes, importlib, json, sys
answers = []
for name in sys.argv[1:]:
    try:
        answers.append(getattr(importlib.import_module(name), "call", int)())
    except (ImportError, OSError):
        answers.append(None)
handles, size, text = (ctypes.c_void_p * 512)(), ctypes.c_ulong(), ctypes.create_unicode_buffer(1024)
kernel32 = ctypes.windll.kernel32
kernel32.K32EnumProcessModules(ctypes.c_void_p(-1), handles, 4096, ctypes.byref(size))
paths = []
for handle in handles[: size.value // 8]:
    kernel32.GetModuleFileNameW(ctypes.c_void_p(handle), text, 1024)
    paths.append(text.value)
print(json.dumps([answers, paths]))
"""
DRIVER = """
import json, subprocess, sys
for command in json.load(open(sys.argv[1])):
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    print(json.dumps([done.stderr, []]) if done.returncode else done.stdout.strip(), flush=True)
"""


def on_z(path):
    return "Z:" + str(path).replace("/", "\\")


def spelled(chance, name):
    return chance.choice([name, name, name.upper(), name.title()])


def need_of(chance, name):
    return {chance.choice([name, name.upper()]) + ".dll": [chance.choice([name, f"{name}@1"])]}


def library(chance, name, value):
    """Each copy has its own value, so that a call's result spells out the copies that served it."""
    later = NAMES[NAMES.index(name) + 1 :]
    other = chance.choice(later) if later else None
    kind = chance.choices(["plain", "caller", "forwarder", "other machine", "text"], [6, 8, 3, 1, 1])[0]
    if kind == "text":
        return b"no DLL at all\n" * 20
    if kind == "other machine":
        return dll([name], machine="x86")
    if kind == "forwarder" and other:
        return dll([f"{name}={other}.{chance.choice([other, '#1'])}"])
    if kind == "caller" and other:
        return dll([name], need_of(chance, other), value=value, calls=other)
    return dll([name], value=value)


def step_source(chance, folders):
    folder = f"os.path.join(SITE, {spelled(chance, chance.choice(folders))!r})"
    name = spelled(chance, chance.choice(NAMES)) + chance.choice([".dll", ".DLL"])
    present = f"if os.path.isfile(os.path.join({folder}, {name!r})):\n    "
    return "import ctypes, os\nSITE = os.path.dirname(__file__)\n" + chance.choice(
        [
            f"os.add_dll_directory({folder})",
            f"os.add_dll_directory({folder})",
            f"os.add_dll_directory({folder}).close()",
            f"with os.add_dll_directory({folder}):\n    ctypes.CDLL({name!r})",
            f"{present}ctypes.WinDLL(os.path.join({folder}, {name!r}))",
            f"{present}ctypes.CDLL(os.path.join({folder}, {name!r}), winmode=0)",
            f"{present}ctypes.windll.kernel32.LoadLibraryExW(os.path.join({folder}, {name!r}), None, 8)",
            f"{present}ctypes.CDLL(os.path.join({folder}, {name!r}), winmode={chance.choice(FLAGS)})",
            f"os.add_dll_directory({folder})\nctypes.CDLL({name!r}, winmode={chance.choice(FLAGS[1:])})",
            f"ctypes.CDLL({name.partition('.')[0]!r})",
            f"os.environ['PATH'] = {folder} + os.pathsep + os.environ['PATH']\n"
            f"ctypes.CDLL({name!r}, winmode=0)",
            f"os.environ['PATH'] += os.pathsep + {folder}\nfrom ctypes.util import find_library\n"
            f"ctypes.CDLL(find_library({chance.choice([name, name[:-4]])!r}) or SITE + '/absent.dll')",
        ]
    )


def build(venv, seed):
    """A venv of the real Python. Returns the modules to import, in order."""
    chance, site = random.Random(seed), venv / "Lib/site-packages"
    put(venv / "pyvenv.cfg", f"home = {on_z(CACHE / 'python')}\r\ninclude-system-site-packages = false\r\n")
    put(venv / "Scripts/python.exe", (CACHE / "python/Lib/venv/scripts/nt/python.exe").read_bytes())
    folders = [*PACKAGES, "shared.libs"]
    for value, folder in enumerate(folders, 1):
        put(site / folder / "__init__.py", "")
        for name in NAMES:
            if chance.random() < 0.6:
                put(site / folder / spelled(chance, f"{name}.dll"), library(chance, name, value))
    for package in PACKAGES:
        name = chance.choice(NAMES)
        put(
            site / package / "_core.pyd",
            dll(imports=need_of(chance, name), calls=name, module="_core", value=9),
        )
    modules = [f"{package}._core" for package in PACKAGES]
    for number in range(STEPS - len(modules)):
        modules.append(put(site / f"step{number}.py", step_source(chance, folders)).stem)
    chance.shuffle(modules)
    return modules


def answer_of(binary, run):
    (loaded,) = [loaded for loaded in run.objects if loaded.binary is binary]
    value = (
        9
        if binary.name == "_core.pyd"
        else (*PACKAGES, "shared.libs").index(Path(binary.path).parent.name) + 1
    )
    callees = [b.provider for b in loaded.bindings if not b.provider.name.startswith("python")]
    return value + 100 * sum(answer_of(callee, run) for callee in callees)


def among_packages(paths):
    plain = (path.replace("\\", "/").lower() for path in paths)
    return sorted(path.partition("/site-packages/")[2] for path in plain if "/site-packages/" in path)


def simulated(venv, modules):
    """Stops before an import that fails behind a forwarder: wine would load it, and fail at the call."""
    with open_session([str(venv)], Options(imports=modules)) as session:
        run, answers = session.host.start(), []
        for name in modules:
            after = run.fork()
            works = session.host.perform(after, Request(name))
            requesters = (p.requester for attempt in after.attempts for p in attempt.outcome.problems)
            if any(link.binary.forwards for r in requesters if r for link in r.ancestry):
                break
            run = after
            if works and name.endswith("_core"):
                answers.append(answer_of(run.attempts[-1].outcome.root.binary, run))
            else:
                answers.append(0 if works else None)
        return answers, among_packages(run.mapped_at_import())


def under_wine(folder, commands):
    driver, listing = put(folder / "driver.py", DRIVER), put(folder / "commands.json", json.dumps(commands))
    variables = {"WINEPREFIX": str(CACHE / "wine"), "WINEDEBUG": "-all", "WINEDLLOVERRIDES": "winedbg.exe="}
    done = subprocess.run(
        offline(tool("wine"), CACHE / "python/python.exe", on_z(driver), on_z(listing)),
        env=os.environ | variables,
        cwd=folder, input="", capture_output=True, text=True, timeout=300 + 10 * CASES,
    )  # fmt: skip
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_simulation_agrees_with_wine(tmp_path):
    if not (CACHE / "ready").exists():
        missing("Windows CPython and a wine prefix, which `source .ci/setup/windows.sh` makes")
    program, commands, predicted = on_z(put(tmp_path / "program.py", PROGRAM)), [], []
    for seed in range(CASES):
        venv = tmp_path / str(seed)
        modules = build(venv, seed)
        predicted.append(simulated(venv, modules))
        commands.append([on_z(venv / "Scripts/python.exe"), "-B", program, *modules[: len(predicted[-1][0])]])
    real = [(answers, among_packages(paths)) for answers, paths in under_wine(tmp_path, commands)]
    differences = [
        f"seed {seed}, {commands[seed][3:]}\n  wine      {got}\n  predicted {wanted}"
        for seed, (got, wanted) in enumerate(zip(real, predicted, strict=True))
        if got != wanted
    ]
    assert not differences, "\n".join(differences)
    answers = [answer for got, _ in real for answer in got]
    assert None in answers and any(answer and answer > 100**2 for answer in answers)
    print(f"{len(answers)} imports, of which {answers.count(None)} fail")
