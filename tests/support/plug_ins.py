"""Stand-ins for libraries that open plug-ins by name."""

from tests.support.building import compile_library

QT_GUI = "_ZN15QGuiApplication4execEv"


def opener(path, mark, opens, text="-", **options):
    defines = [f"MARK={mark}", f'OPENS="{opens}"', f'TEXT="{text}"']
    return compile_library(path, "plug_in_opener.c", defines=defines, **options)


def lacking(path, tmp_path, *links):
    """A plug-in that needs libgone.so.1, whose folder is returned."""
    gone = compile_library(tmp_path / "gone/libgone.so.1", "provider.c")
    compile_library(path, "caller.c", links=[gone, *links])
    return str(gone.parent)
