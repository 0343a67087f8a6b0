import platform
import shutil
import zipfile

import pytest

import libaudit
from tests.support.building import FIXTURES, alarms, compile_library, only
from tests.support.elf_writer import SharedObject, reference
from tests.support.packing import pack_wheel

MACHINE = platform.machine()
WARNING = ["warning wheel-not-portable"]


def wheel_of(folder, tag, extension, **more):
    files = {"app/__init__.py": "from . import _core\n", "app/_core.abi3.so": extension}
    files |= {f"app/{name}": content for name, content in more.items()}
    return pack_wheel(folder, "app", files, tag=f"cp38-abi3-{tag}_{MACHINE}")


def extension(folder, **options):
    return compile_library(
        folder / "_core.abi3.so", "extension.c", "caller.c", soname=None, defines=["MODULE=_core"], **options
    )


def install(wheel, venv):
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(venv.site)


def severities(report):
    return [str(finding.severity) for finding in report.findings if finding.rule == "wheel-not-portable"]


@pytest.mark.parametrize("way", ["rpath", "runpath", "name"])
def test_a_wheel_that_works_only_beside_its_build_tree(tmp_path, venv, way):
    build = tmp_path / "build"
    library = compile_library(build / "libcore.so.1", "provider.c", soname=None if way == "name" else "")
    options = {} if way == "name" else {way: str(build)}
    wheel = wheel_of(tmp_path, "linux", extension(tmp_path, links=[library], **options))
    install(wheel, venv)

    report = libaudit.scan(wheel)

    assert alarms(report) == alarms(venv.scan("app")) == WARNING
    assert str(build) in only(report, "wheel-not-portable").message
    assert venv.run("import app").returncode == 0
    shutil.rmtree(build)
    assert "libcore.so.1" in venv.run("import app").stderr


def test_a_stale_path_before_origin_does_no_harm(tmp_path, venv):
    library = compile_library(tmp_path / "build/libcore.so.1", "provider.c")
    module = extension(tmp_path, links=[library], runpath=f"{library.parent}:$ORIGIN")
    wheel = wheel_of(tmp_path, "manylinux_2_28", module, **{"libcore.so.1": library})
    install(wheel, venv)

    assert severities(libaudit.scan(wheel)) == []
    shutil.rmtree(library.parent)
    assert venv.run("import app").returncode == 0


@pytest.mark.parametrize(
    ("tag", "library", "symbol", "version", "expected"),
    [
        ("manylinux2014", "libc.so.6", "fcntl64", "GLIBC_2.28", WARNING),
        ("manylinux_2_28", "libc.so.6", "fcntl64", "GLIBC_2.28", []),
        (f"manylinux_2_28_{MACHINE}.manylinux_2_27", "libc.so.6", "fcntl64", "GLIBC_2.28", WARNING),
        ("linux", "libc.so.6", "fcntl64", "GLIBC_2.28", []),
        (
            "manylinux_2_28",
            "libstdc++.so.6",
            "_ZSt28__throw_bad_array_new_lengthv",
            "GLIBCXX_3.4.29",
            WARNING,
        ),
        ("manylinux_2_34", "libstdc++.so.6", "_ZSt28__throw_bad_array_new_lengthv", "GLIBCXX_3.4.29", []),
    ],
)
def test_a_version_beyond_the_tag(tmp_path, venv, tag, library, symbol, version, expected):
    used = [reference(symbol, version=version, library=library)]
    wheel = wheel_of(
        tmp_path, tag, bytes(SharedObject(needs=[library], symbols=used, module="_core", machine=MACHINE))
    )
    install(wheel, venv)

    assert (venv.run("import app").returncode, alarms(libaudit.scan(wheel))) == (0, expected)
    if "." not in tag:
        assert severities(venv.scan("app")) == ["note"] * len(expected)


@pytest.mark.parametrize(
    ("tag", "link", "expected"),
    [("manylinux_2_34", "-lgomp", ["warning"]), ("linux", "-lgomp", ["note"]), ("manylinux_2_34", "-lm", [])],
)
def test_a_library_beyond_the_tag(tmp_path, tag, link, expected):
    module = extension(tmp_path, links=[FIXTURES / "provider.c", link])
    assert severities(libaudit.scan(wheel_of(tmp_path, tag, module))) == expected


def test_an_auxiliary_library_is_no_need(tmp_path, venv):
    """`ld -f wrapv` makes one, when it is handed the compiler's `-fwrapv`."""
    module = venv.package("app").extension(flags=["-Wl,-fwrapv"])
    assert venv.run("import app").returncode == 0
    assert severities(libaudit.scan(wheel_of(tmp_path, "manylinux_2_34", module.read_bytes()))) == []


def test_a_plug_in_and_the_gpus_driver_raise_no_alarm(tmp_path):
    def needing(*names):
        return bytes(SharedObject(needs=list(names), module="_core", machine=MACHINE))

    plug_ins = {"libsql.so": needing("libgomp.so.1"), "libgpu.so": needing("libcuda.so.1")}
    report = libaudit.scan(wheel_of(tmp_path, "manylinux_2_28", needing("libc.so.6"), **plug_ins))
    note = only(report, "wheel-not-portable")
    assert (note.severity, "libgomp" in note.message, "libcuda" in note.message) == ("note", True, False)
