"""Libraries that native code opens by name when it is first used. Each function is a load hook."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from libaudit.binaries.contents import find_all_text, find_text, texts_present
from libaudit.binaries.records import Binary
from libaudit.hosts.python.loading import Context
from libaudit.loader.records import Fault, LoadedObject, Mode, Outcome
from libaudit.memo import remembered
from libaudit.packages.layout import library_names
from libaudit.process.run import Attempt, Run
from libaudit.wording import dotted, numbers_in

_CUDNN_PARTS = re.compile(r"(lib)?cudnn_(graph|ops|cnn|adv|heuristic|engines)")
_QT_PLATFORM_FILES = {"wayland": ("libqwayland.so", "libqwayland-generic.so")}
_MAKES_CONTEXT = {
    "EGL": ("eglCreateContext",),
    "GLX": ("glXCreateContext", "glXCreateNewContext"),
}
_DISPATCHERS = {"EGL": ("libEGL.so.1",), "GLX": ("libGLX.so.0", "libGL.so.1")}


def _trial(run: Run, name: str, caller: LoadedObject) -> Outcome:
    return run.process.fork().open(name, Mode.LAZY, caller)


def _needed(context: Context, name: str, caller: LoadedObject, purpose: str) -> None:
    replace(context, sure=False).load(name, Mode.LAZY, caller).needed_for = purpose


def _folders(run: Run, search_path: str) -> list[str]:
    separator = ";" if run.environment.platform.system == "windows" else ":"
    return [run.environment.files.locate(folder) for folder in search_path.split(separator) if folder]


@remembered
def _text(binary: Binary, pattern: bytes) -> str:
    return find_text(binary, pattern) or ""


def cudnn(context: Context, front_end: LoadedObject | None) -> None:
    """C5: its parts, by name, so that whichever copy a search finds first serves."""
    assert front_end
    run, binary = context.run, front_end.binary
    if "cudnn_" in binary.name:
        return
    beside = list(_cudnn_parts_beside(run, binary))
    reached = [name for name in beside if any(run.process.findable(name, front_end))]
    absent = []
    for spellings in () if beside else _cudnn_parts_named(binary):
        found = next((name for name in spellings if _trial(run, name, front_end).root), None)
        reached += [found] if found else []
        absent += [] if found else [spellings]
    for name in reached:
        replace(context, sure=False).load(name, Mode.NOW, front_end)
    # Parts that nobody installed mean a machine without a GPU, unless a driver or another cuDNN is there.
    wants_gpu = run.process.machine.assumptions.cuda_driver or any(
        map(_CUDNN_PARTS.match, run.environment.library_names if absent else ())
    )
    installed = [name for spellings in absent for name in spellings if run.environment.copies_of(name)]
    wanted = [spellings[0] for spellings in absent if wants_gpu]
    for name in (installed or wanted)[:1]:
        _needed(context, name, front_end, "its first cuDNN call")


def _cudnn_parts_beside(run: Run, front_end: Binary) -> Iterator[str]:
    store, folder = run.environment.store, os.path.dirname(front_end.path)
    names = filter(_CUDNN_PARTS.match, store.files.entries(folder))
    parts = (store.examine(os.path.join(folder, name)) for name in names)
    sonames = dict.fromkeys(part.soname for part in parts if isinstance(part, Binary) and part.soname)
    if ending := re.search(r"\.so\.\d+|_\d+\.dll$", front_end.soname or ""):
        yield from (soname for soname in sonames if soname.endswith(ending[0]))


@remembered
def _cudnn_parts_named(front_end: Binary) -> list[list[str]]:
    """The spellings of each part. cuDNN 9 adds its own release to a bare `.so`."""
    release = numbers_in((front_end.soname or "").partition(".so")[2])
    endings = [*(f".{dotted(release[:count])}" for count in range(1, len(release) + 1)), ""]
    names = find_all_text(front_end, rb"(?:lib)?cudnn_(?:graph|ops|cnn|adv)\w*\.(?:so(?:\.\d+)?|dll)")
    return [[name + ending for ending in endings] if name.endswith(".so") else [name] for name in names]


def gdal(context: Context, library: LoadedObject | None) -> None:
    """A14: every driver in its plug-in folders."""
    assert library
    run, files = context.run, context.run.environment.files
    setting = run.variables.get("GDAL_DRIVER_PATH") or _text(library.binary, rb"\0(/[^\0]+/gdalplugins)\0")
    for folder in () if setting == "disable" else _folders(run, setting):
        for name in sorted(files.entries(folder)):
            if re.fullmatch(r"(gdal|ogr)_.+\.(so|dylib|dll)", name):
                replace(context, sure=False).load(os.path.join(folder, name), Mode.LAZY, library)


def tensorflow(context: Context, _: LoadedObject | None) -> Attempt | None:
    """Its import opens every library in each site folder's tensorflow-plugins, and fails with the first."""
    run = context.run
    files, import_path = run.environment.files, run.environment.import_path
    sites = (
        folder for folder in import_path.folders if folder in import_path.sites or "site-packages" in folder
    )
    places = [os.path.join(site, "tensorflow-plugins") for site in sites]
    if named := run.variables.get("TF_PLUGGABLE_DEVICE_LIBRARY_PATH"):
        places.append(files.locate(named))
    for place in places:
        inside = (os.path.join(place, name) for name in library_names(files.entries(place)))
        for path in [place] if files.is_file(place) else inside:
            if (attempt := context.load(path)).outcome.problems:
                return attempt
    return None


def qt_platform(context: Context, gui: LoadedObject | None) -> None:
    """A15: the first platform of its list that loads. Only the failure of all is recorded."""
    assert gui
    run = context.run
    major = re.match(r"libQt(\d)Gui", gui.binary.soname or "")
    if not major or run.environment.platform.system != "linux":
        return
    variables, folders = run.variables, _qt_platform_folders(run, gui, major[1])
    on_wayland = "WAYLAND_DISPLAY" in variables or variables.get("XDG_SESSION_TYPE") == "wayland"
    failing = []
    for entry in (variables.get("QT_QPA_PLATFORM") or ("xcb;wayland" if on_wayland else "xcb")).split(";"):
        platform = entry.partition(":")[0].lower()
        names = _QT_PLATFORM_FILES.get(platform, (f"libq{platform}.so",))
        paths = (os.path.join(folder, name) for folder in folders for name in names)
        for path in filter(run.environment.files.is_file, paths):
            outcome = _trial(run, path, gui)
            if not outcome.problems:
                return
            if not _qt_passes_over(outcome, major[1]):
                failing.append(path)
                break
    for path in failing[:1]:
        _needed(context, path, gui, "its first window")


def _qt_platform_folders(run: Run, gui: LoadedObject, major: str) -> list[str]:
    """The variables', and then its own, as wheels, conda and Linux distributions lay them out."""
    lib = os.path.dirname(gui.binary.path)
    roots = [
        *_folders(run, run.variables.get("QT_PLUGIN_PATH", "")),
        os.path.join(lib, f"qt{major}", "plugins"),
        os.path.join(os.path.dirname(lib), "plugins"),
    ]
    first = _folders(run, run.variables.get("QT_QPA_PLATFORM_PLUGIN_PATH", ""))
    return [*first, *(os.path.join(root, "platforms") for root in roots)]


def _qt_passes_over(failed: Outcome, major: str) -> bool:
    """It reads a plug-in's release first, and ignores one for another major or a later minor."""
    if failed.root is None:
        return True
    is_later = any(
        problem.fault is Fault.MISSING_VERSION and re.fullmatch(r"Qt_\d\.\d+", version)
        for problem in failed.problems
        for version in problem.lacking
    )
    return is_later or not any(need.name.startswith(f"libQt{major}") for need in failed.root.binary.needs)


def opengl(context: Context, library: LoadedObject | None) -> None:
    """A16: the driver behind an OpenGL dispatcher, if anything here makes a context."""
    assert library
    run = context.run
    by_hand = any(attempt.outcome.root is library for attempt in run.attempts)
    for api, functions in _MAKES_CONTEXT.items():
        callers = (o for o in run.objects if not library.binary.symbols.defined.isdisjoint(functions))
        if any(
            (by_hand and o is library) or not o.bound_to(library.binary).isdisjoint(functions)
            for o in callers
        ):
            _opengl_driver(context, api, library)


def opengl_by_name(context: Context, opener: LoadedObject | None) -> None:
    """The same, for a module that opens the dispatcher itself."""
    assert opener
    for api in _opens_opengl(opener.binary):
        _opengl_driver(context, api, opener)


@remembered
def _opens_opengl(binary: Binary) -> list[str]:
    texts = texts_present(binary, *(functions[0] for functions in _MAKES_CONTEXT.values()))
    opens = "dlopen" in binary.symbols.undefined
    return [api for api, functions in _MAKES_CONTEXT.items() if opens and functions[0] in texts]


def _opengl_driver(context: Context, api: str, user: LoadedObject) -> None:
    """Only a failure is recorded: most programs that could draw never do, and a driver brings much."""
    run = context.run
    if run.environment.platform.system != "linux":
        return
    dispatcher = next(filter(None, (_trial(run, name, user).root for name in _DISPATCHERS[api])), None)
    if dispatcher is None:
        return
    vendors = _egl_vendors(run, dispatcher.binary) if api == "EGL" else _glx_vendors(run)
    trials = ((name, _trial(run, name, user)) for name in vendors)
    name, vendor = next(((name, outcome) for name, outcome in trials if outcome.root), ("", Outcome(None)))
    if vendor.root is None:
        return
    failing = [name] if vendor.problems else []
    for path in () if failing else _mesa_drivers(run, vendor.root.binary):
        if not _trial(run, path, user).problems:
            return
        failing.append(path)
    for name in failing[:1]:
        _needed(context, name, user, "its first OpenGL context")


def _glx_vendors(run: Run) -> Iterable[str]:
    """The X server names the vendor, so without the variable an installed NVIDIA driver is taken to serve."""
    named = run.variables.get("__GLX_VENDOR_LIBRARY_NAME")
    return (f"libGLX_{vendor}.so.0" for vendor in ([named] if named else ["nvidia", "mesa"]))


def _egl_vendors(run: Run, dispatcher: Binary) -> Iterator[str]:
    files, variables = run.environment.files, run.variables
    built_in = _text(dispatcher, rb"\0(/[^\0]*/egl_vendor\.d)\0")
    folders = _folders(run, variables.get("__EGL_VENDOR_LIBRARY_DIRS", built_in))
    paths = [path for folder in folders for path in sorted(files.matching(os.path.join(folder, "*.json")))]
    for path in _folders(run, variables.get("__EGL_VENDOR_LIBRARY_FILENAMES", "")) or paths:
        try:
            yield files.locate(str(json.loads(files.read_text(path) or "")["ICD"]["library_path"]))
        except (ValueError, KeyError, TypeError, RecursionError):
            continue  # as the dispatcher does


def _mesa_drivers(run: Run, vendor: Binary) -> Iterable[str]:
    """The graphics card picks one, but all are one file, and the software driver is the last resort."""
    built_in = _text(vendor, rb"\0(/(?!dev/|sys/)[^\0:]*/dri(?::[^\0]*)?)\0")
    folders = _folders(run, run.variables.get("LIBGL_DRIVERS_PATH", built_in)) if built_in else []
    name = f"{run.variables.get('MESA_LOADER_DRIVER_OVERRIDE') or 'swrast'}_dri.so"
    return filter(run.environment.files.is_file, (os.path.join(folder, name) for folder in folders))
