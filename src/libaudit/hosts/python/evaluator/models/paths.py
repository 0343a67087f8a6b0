"""Paths, and what the target's files say."""

import json
import os
import re
from collections.abc import Callable
from pathlib import PurePath

from libaudit.files import windows
from libaudit.hosts.python.evaluator.models.constants import on_windows
from libaudit.hosts.python.evaluator.models.registry import MODELS, Model, models, pure
from libaudit.hosts.python.evaluator.state import Evaluator
from libaudit.hosts.python.evaluator.steps import Miss
from libaudit.hosts.python.evaluator.values import (
    MAX_ITEMS,
    MAX_TEXT,
    UNKNOWN,
    Instance,
    Ref,
    Value,
    bounded,
    path_text,
)

_LIBRARY_LIKE = re.compile(r"[^/]\.(so|dylib|dll)([.*][\d.*]*)?$", re.IGNORECASE)
_OF_THE_MOMENT = re.compile(r"/(proc|sys|dev)/|/run/(?!current-system/|opengl-driver/)")
"""Those two lead to NixOS's installed packages."""
_MOST_FOLDERS = 2000
_LONGEST_MAGIC = 64


def host_path(ev: Evaluator, value: Value) -> str | None:
    """A path that the code computed: from `__file__` it is a host path already, as a literal it is not."""
    text, files = path_text(value), ev.environment.files
    if text is None:
        return None
    is_ours = bool(files.root) and text.startswith(files.root + os.sep)
    if not on_windows(ev):
        return text if is_ours else files.locate(text)
    if "/" not in text and "\\" not in text:
        return text
    path = windows.any_case(files, text) if is_ours else windows.locate(files, text, ev.environment.path)
    return path if os.sep in path else os.path.join(os.curdir, path)


def _on_text(function: Callable[..., Value]) -> Model:
    def model(ev: Evaluator, *paths: Value) -> Value:
        texts = [path if path_text(path) is None else path_text(path) for path in paths]
        if on_windows(ev):
            texts = [text.replace("\\", os.sep) if isinstance(text, str) else text for text in texts]
        return pure(function)(ev, *texts)

    return model


for _name in ("join", "dirname", "basename", "split", "splitext", "normpath", "isabs"):
    models(f"os.path.{_name}")(_on_text(getattr(os.path, _name)))
models("os.fspath", "os.fsdecode", "os.path.normcase", "os.path.expandvars")(_on_text(os.fspath))
models(*(f"pathlib.{name}" for name in ("Path", "PurePath", "PosixPath", "WindowsPath")))(_on_text(PurePath))
for _name in ("joinpath", "with_name", "with_suffix", "as_posix", "is_absolute", "relative_to", "match"):
    models(f"pathlib.Path.{_name}")(pure(getattr(PurePath, _name)))
models("os.getcwd")(lambda ev: ev.environment.files.working_folder)
models("pathlib.Path.cwd")(lambda ev: PurePath(ev.environment.files.working_folder))
models("pathlib.Path.home")(lambda ev: ev.call(Ref("pathlib.Path"), [_expanded(ev, "~")]))
models("json.loads")(pure(json.loads))
models("json.load")(lambda ev, file: MODELS["json.loads"](ev, ev.call(ev.lookup(file, "read"))))


@models("os.path.expanduser")
def _expanded(ev: Evaluator, path: Value) -> Value:
    text = path_text(path)
    if text is None or not text.startswith("~"):
        return UNKNOWN if text is None else text
    home = ev.call(Ref("os.getenv"), ["HOME", "/nonexistent"])
    return home + text[1:] if isinstance(home, str) else UNKNOWN


@models("os.path.abspath")
def _absolute(ev: Evaluator, path: Value) -> Value:
    joined = MODELS["os.path.join"](ev, ev.environment.files.working_folder, path)
    return MODELS["os.path.normpath"](ev, joined)


def _on_files(ask: Callable[..., Value]) -> Model:
    def model(ev: Evaluator, path: Value, *more: Value, **keywords: Value) -> Value:
        if path is None:
            return ev.stumble("TypeError", "a path cannot be None", after_failure=True)
        located = host_path(ev, path)
        if located is None or _OF_THE_MOMENT.match(path_text(path) or ""):
            return UNKNOWN
        return ask(ev, located, *more, **keywords)

    return model


def _is_there(test: Callable[[Evaluator, str], bool]) -> Model:
    """A library's file that is not there is a failure which the code may make something of."""

    def ask(ev: Evaluator, path: str, *_: Value) -> Value:
        return test(ev, path) or (ev.ask(Miss(path)) if _LIBRARY_LIKE.search(path) else False)

    return _on_files(ask)


models("os.path.exists", "os.path.lexists", "os.access", "pathlib.Path.exists")(
    _is_there(lambda ev, path: ev.environment.files.real(path) is not None)
)
models("os.path.isfile", "pathlib.Path.is_file")(
    _is_there(lambda ev, path: ev.environment.files.is_file(path))
)
models("os.path.isdir", "pathlib.Path.is_dir")(
    _on_files(lambda ev, path: ev.environment.files.is_folder(path))
)
models("os.path.islink", "pathlib.Path.is_symlink")(
    _on_files(lambda ev, path: ev.environment.files.is_link(path))
)
models("os.path.realpath")(
    _on_files(lambda ev, path, **_: ev.environment.files.real(path) or _absolute(ev, path))
)


def _as_path(name: str) -> Model:
    return lambda ev, path, **_: MODELS["pathlib.Path"](ev, MODELS[name](ev, path))


models("pathlib.Path.resolve")(_as_path("os.path.realpath"))
models("pathlib.Path.absolute")(_as_path("os.path.abspath"))
models("pathlib.Path.expanduser")(_as_path("os.path.expanduser"))


def _not_found(ev: Evaluator, path: str) -> Value:
    raised = ev.error("FileNotFoundError", path)
    raised.suspects = ()
    if ev.handler_of(raised.error):
        raise raised
    return UNKNOWN


@models("os.listdir")
@_on_files
def _listing(ev: Evaluator, folder: str) -> Value:
    files = ev.environment.files
    return bounded(list(files.entries(folder))) if files.is_folder(folder) else _not_found(ev, folder)


@models("os.walk")
@_on_files
def _walk(ev: Evaluator, top: str, *_: Value, **__: Value) -> Value:
    files = ev.environment.files
    rows: list[Value] = []
    pending = [top] if files.is_folder(top) else []
    while pending and len(rows) < _MOST_FOLDERS:
        entries = files.entries(folder := pending.pop())
        inner = [name for name, is_folder in entries.items() if is_folder]
        rows.append((folder, inner, [name for name, is_folder in entries.items() if not is_folder]))
        pending += (path for name in reversed(inner) if not files.is_link(path := os.path.join(folder, name)))
    return UNKNOWN if pending else rows


@models("glob.glob", "glob.iglob")
@_on_files
def _glob(ev: Evaluator, pattern: str, recursive: Value = False) -> Value:
    files = ev.environment.files
    top, stars, rest = os.path.join(files.working_folder, pattern).partition(f"{os.sep}**{os.sep}")
    if stars and recursive is not False:
        walks = [_walk(ev, start) for start in files.matching(top)]
        if UNKNOWN in walks:
            return UNKNOWN
        folders = (folder for rows in walks for folder, _, _ in rows)
        found = [path for folder in folders for path in files.matching(os.path.join(folder, rest))]
    else:
        found = files.matching(top + stars + rest)
    if not found and _LIBRARY_LIKE.search(pattern) and (answer := ev.ask(Miss(pattern))) is not False:
        return [pattern] if answer is True else UNKNOWN
    return found if len(found) <= MAX_ITEMS else UNKNOWN


def _below(prefix: str) -> Model:
    def model(ev: Evaluator, folder: PurePath, pattern: Value = "*") -> Value:
        found = (
            _glob(ev, os.path.join(folder, prefix + pattern), True) if isinstance(pattern, str) else UNKNOWN
        )
        return list(map(PurePath, found)) if isinstance(found, list) else UNKNOWN

    return model


models("pathlib.Path.glob", "pathlib.Path.iterdir")(_below(""))
models("pathlib.Path.rglob")(_below(f"**{os.sep}"))


@models("shutil.which")
def _which(ev: Evaluator, name: Value) -> Value:
    search_path = ev.call(Ref("os.getenv"), ["PATH", os.defpath])
    if not isinstance(name, str) or not isinstance(search_path, str) or not ev.environment.has_system:
        return UNKNOWN
    places = (host_path(ev, os.path.join(folder, name)) or "" for folder in search_path.split(":"))
    return next(filter(ev.environment.files.is_file, places), None)


@models(*(f"subprocess.{name}" for name in ("Popen", "run", "call", "check_call", "check_output")))
def _start_program(ev: Evaluator, words: Value, **options: Value) -> Value:
    """Code asks a program where its library is, and expects that there may be no such program."""
    name = words[0] if isinstance(words, (list, tuple)) and words else None
    is_sought = (
        isinstance(name, str) and os.sep not in name and not options.keys() & {"shell", "env", "executable"}
    )
    if not is_sought or on_windows(ev) or _which(ev, name) is not None:
        return UNKNOWN
    once_activated = os.path.join(ev.environment.interpreter.prefix or os.sep, "bin", str(name))
    return UNKNOWN if ev.environment.files.is_file(once_activated) else ev.stumble("FileNotFoundError")


@models("builtins.open", "io.open", "codecs.open", "pathlib.Path.open")
@_on_files
def _open(ev: Evaluator, path: str, mode: Value = "r", *_: Value, **__: Value) -> Value:
    if not isinstance(mode, str) or "r" not in mode:
        return UNKNOWN
    if not ev.environment.files.is_file(path):
        return _not_found(ev, path)
    data = ev.environment.files.read_start(path, MAX_TEXT + 1)
    text = data if "b" in mode else data.decode("utf-8-sig", "replace").replace("\r\n", "\n")
    facts = {"text": text if len(data) <= MAX_TEXT else UNKNOWN, "start": text[:_LONGEST_MAGIC], "name": path}
    return Instance(Ref("io.file"), facts)


@models("io.file.read")
def _read(ev: Evaluator, file: Instance, size: Value = None) -> Value:
    """All of it, or the few bytes at its start by which code tells a library from a linker script."""
    if size is None:
        return file.attributes["text"]
    start = file.attributes["start"]
    _move_on(ev, file)
    return start[:size] if start is not UNKNOWN and size in range(_LONGEST_MAGIC + 1) else UNKNOWN


@models("io.file.seek", "io.file.readline")
def _move_on(ev: Evaluator, file: Instance, *_: Value) -> Value:
    for name in ("text", "start"):
        ev.store(file.attributes, name, UNKNOWN)
    return UNKNOWN


models("io.file.__enter__")(lambda ev, file: file)
models("io.file.readlines", "io.file.__iter__")(
    lambda ev, file: ev.call(ev.lookup(file.attributes["text"], "splitlines"), [True])
)
models("pathlib.Path.read_text")(lambda ev, path, *_, **__: ev.call(ev.lookup(_open(ev, path), "read")))
