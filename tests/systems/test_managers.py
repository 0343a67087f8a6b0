import pytest

from libaudit.systems import debian
from libaudit.systems.managers import Manager, conda_package, manager_for


@pytest.mark.parametrize(
    ("names", "glibc", "library", "package"),
    [
        (["ubuntu"], (2, 31), "libodbc.so.2", "libodbc1"),
        (["ubuntu"], (2, 35), "libglib-2.0.so.0", "libglib2.0-0"),
        (["ubuntu"], (2, 39), "libglib-2.0.so.0", "libglib2.0-0t64"),
        (["ubuntu"], (2, 35), "libjpeg.so.8", "libjpeg-turbo8"),
        (["debian"], (2, 36), "libblas.so.3", "libblas3"),
        (["fedora"], (2, 41), "libavcodec.so.60", "libavcodec.so.60()(64bit)"),
        (["fedora"], (2, 41), "libzbar.so", "/usr/lib64/libzbar.so"),
        (["fedora"], (2, 41), "libgfortran-040039e1.so.5.0.0", None),
        (["alpine"], None, "libzbar.so", None),
        (["alpine"], None, "libzbar.so.0; reboot", None),
    ],
)
def test_the_package_of_a_library(names, glibc, library, package):
    offer = manager_for(names, "", glibc, "x86_64").holding(library)
    assert (offer and offer.package) == package


@pytest.mark.parametrize(
    ("library", "formula"),
    [
        ("@rpath/libomp.dylib", "libomp"),
        ("/opt/homebrew/opt/unixodbc/lib/libodbc.2.dylib", "unixodbc"),
        ("/usr/local/opt/openssl@3/lib/libssl.3.dylib", "openssl@3"),
        ("@rpath/libtorch.dylib", None),
    ],
)
def test_the_formula_of_a_library(library, formula):
    offer = Manager("brew").holding(library)
    assert (offer and offer.package) == formula


def test_conda_forge_has_its_own_names():
    assert [conda_package(name) for name in ("libGL.so.1", "libodbc.so.2", "libx.so")] == [
        "libgl",
        "unixodbc",
        None,
    ]


@pytest.mark.parametrize("release", debian.RELEASES)
def test_a_base_system_has_the_runtimes_and_no_desktop(release):
    base = debian.table(release).base
    assert {"libc.so.6", "libstdc++.so.6", "libz.so.1"} <= base
    assert base.isdisjoint({"libGL.so.1", "libgomp.so.1", "libglib-2.0.so.0"})
