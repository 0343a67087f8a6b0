"""The calls by which Python code steers Windows' loader: DLL folders, PATH, kernel32 and pywin32."""

from libaudit.hosts.python.evaluator.models.constants import unseen_prefix
from libaudit.hosts.python.evaluator.models.paths import host_path
from libaudit.hosts.python.evaluator.models.registry import models
from libaudit.hosts.python.evaluator.state import Evaluator
from libaudit.hosts.python.evaluator.steps import AddSearchFolder, ChangeSearch, Open, OpenUnknown
from libaudit.hosts.python.evaluator.values import UNKNOWN, Instance, Library, Ref, Value
from libaudit.loader.records import SEARCH_FLAG_SHIFT, Mode
from libaudit.results import GapKind

KERNEL32 = Ref("kernel32")
_SEARCH_FLAGS, _ALTERED_SEARCH_PATH = 0x1F00, 0x8
_NOT_A_LOAD = 0x1 | 0x2 | 0x20 | 0x40
"""These flags map a file without resolving its imports."""
_MODULE_NOT_FOUND = 126

models("ctypes.get_last_error", "ctypes.GetLastError", "kernel32.GetLastError")(lambda ev: ev.last_error)
models("ctypes.c_wchar_p", "ctypes.c_char_p")(lambda ev, text=None: text)
models("ctypes.WinError")(lambda ev, *_: ev.call(Ref("builtins.OSError")))
models("dll_folder.__enter__")(lambda ev, handle: handle)


def mode_for(flags: Value) -> Mode:
    """The loader's mode for the flags of LoadLibraryEx, or for ctypes' `winmode` (W16)."""
    if not isinstance(flags, int):
        return Mode.NOW
    if flags & _SEARCH_FLAGS:
        return Mode.NOW | (flags & _SEARCH_FLAGS) << SEARCH_FLAG_SHIFT
    return Mode.NOW | Mode.PLAIN_SEARCH | (Mode.DEEPBIND if flags & _ALTERED_SEARCH_PATH else Mode.NOW)


@models("os.add_dll_directory", "kernel32.AddDllDirectory", acts=True)
def _add_folder(ev: Evaluator, path: Value) -> Value:
    """The folder serves every later search by flags (W4)."""
    folder = host_path(ev, path)
    # Only a folder among the packages is known to be absent on the real machine too.
    is_seen = folder and folder.startswith(tuple(ev.environment.import_path.sites))
    if (
        folder
        and is_seen
        and not folder.startswith(unseen_prefix(ev))
        and not ev.environment.files.is_folder(folder)
    ):
        ev.stumble("FileNotFoundError", folder)
    ev.ask(OpenUnknown() if folder is None else AddSearchFolder(folder))
    return Instance(Ref("dll_folder"), {"path": folder or UNKNOWN})


@models("dll_folder.close", "dll_folder.__exit__", "kernel32.RemoveDllDirectory", acts=True)
def _close(ev: Evaluator, handle: Value, *_: Value) -> None:
    folder = handle.attributes.get("path") if isinstance(handle, Instance) else None
    if isinstance(folder, str) and ev.sure:
        handle.attributes["path"] = None
        ev.ask(ChangeSearch("close", folder))


def change_path(ev: Evaluator, old: Value, new: Value) -> None:
    """The folders that code puts on PATH, which only the plain search reads (W14)."""
    if not isinstance(new, str):
        return
    before, _, after = new.partition(old) if isinstance(old, str) and old else (new, "", "")
    for entry in filter(None, reversed(before.split(";"))):
        ev.ask(ChangeSearch("path first", host_path(ev, entry) or entry))
    for entry in filter(None, after.split(";")):
        ev.ask(ChangeSearch("path last", host_path(ev, entry) or entry))


@models(*(f"kernel32.LoadLibrary{kind}" for kind in ("W", "A", "ExW", "ExA")), acts=True)
def _load_library(ev: Evaluator, name: Value, file: Value = None, flags: Value = 0) -> Value:
    """Unlike ctypes' own classes, it answers a failure with NULL."""
    request = host_path(ev, name)
    if isinstance(flags, int) and flags & _NOT_A_LOAD:
        return Library(None)
    if request is None:
        ev.ask(OpenUnknown())
        ev.gap(GapKind.NAME, "it opens a library whose name could not be computed")
        return UNKNOWN
    opened = ev.ask(Open(request, mode_for(flags)))
    ev.last_error = 0 if isinstance(opened, Library) else _MODULE_NOT_FOUND
    return opened if isinstance(opened, Library) else None


@models("pywin32.GetModuleFilename", acts=True)
def _own_dll(ev: Evaluator, name: Value) -> Value:
    """Where it is not loaded yet, pywin32's next call loads it, so this stands for both."""
    opened = ev.ask(Open(name, Mode.NOW)) if isinstance(name, str) else None
    return opened.loaded.opened_as if isinstance(opened, Library) and opened.loaded else UNKNOWN


@models("kernel32.SetDllDirectoryW", "kernel32.SetDllDirectoryA", acts=True)
def _set_folder(ev: Evaluator, path: Value) -> Value:
    """Its one folder serves both kinds of search, until the next call."""
    folder = host_path(ev, path)
    ev.ask(ChangeSearch("dll folder", folder or "") if folder or path is None else OpenUnknown())
    return True


@models("kernel32.SetDefaultDllDirectories", acts=True)
def _set_default_folders(ev: Evaluator, flags: Value) -> Value:
    ev.ask(ChangeSearch("default folders", flags=flags if isinstance(flags, int) else 0))
    return True
