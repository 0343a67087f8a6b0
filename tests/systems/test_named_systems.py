"""`--system`. The data is held against the real libraries where this machine is one of the systems."""

import platform

import pytest

import libaudit
from libaudit.binaries.store import BinaryStore
from libaudit.files.system import FileSystem
from libaudit.systems.named import canonical, named_system, promised_by
from tests.support.building import alarms, only
from tests.support.command import libaudit_command
from tests.support.elf_writer import SharedObject, reference
from tests.support.tools import require_system_libraries, system_library


def needing(package, library, version, symbol="some_function", machine=None):
    module = SharedObject(
        needs=[library, *["libc.so.6"] * (library != "libc.so.6")],
        symbols=[reference(symbol, version=version, library=library)],
        module="_core",
        machine=machine or platform.machine(),
    )
    package.file("_core.abi3.so", bytes(module))


@pytest.mark.parametrize(
    ("library", "version", "too_old", "rule", "enough"),
    [
        ("libstdc++.so.6", "GLIBCXX_3.4.26", "manylinux_2_28", "cxx-runtime-too-old", "debian:11"),
        ("libstdc++.so.6", "GLIBCXX_3.4.33", "debian:12", "cxx-runtime-too-old", "ubuntu:24.04"),
        ("libc.so.6", "GLIBC_2.28", "manylinux2014", "load-missing-version", "almalinux:8"),
        ("libc.so.6", "GLIBC_2.38", "debian:bookworm-slim", "load-missing-version", "debian:13"),
        ("libz.so.1", "ZLIB_1.2.9", "amazonlinux:2", "load-missing-version", "manylinux_2_28"),
    ],
)
def test_versions_are_those_of_the_named_system(venv, library, version, too_old, rule, enough):
    require_system_libraries()
    needing(venv.package("app", "from . import _core\n"), library, version)

    report = venv.scan("app", system=too_old)

    assert (alarms(report), version in report.findings[0].message) == ([f"error {rule}"], True)
    assert alarms(venv.scan("app", system=enough)) == []


def test_the_data_is_that_of_this_machine():
    release = platform.freedesktop_os_release()
    try:
        system = named_system(canonical(f"{release['ID']}:{release.get('VERSION_ID')}"), platform.machine())
    except libaudit.LibauditError:
        pytest.skip("needs a system that --system can name")
    store = BinaryStore(FileSystem())
    real = store.get(system_library("libstdc++.so.6", "libstdc++6")).versions
    assert not any(map(system.lacks_version, real))
    assert system.newest["GLIBCXX_"] in real


def test_a_library_of_this_machine_is_not_one_of_the_other(venv):
    venv.package("app").extension("provider.c", links=["-lgomp"])
    assert (venv.run("import app").returncode, alarms(venv.scan("app"))) == (0, [])

    assert alarms(venv.scan("app", system="manylinux_2_41")) == ["error load-missing-library"]
    assert venv.scan("app", system="debian:13").system_packages == ("libgomp1",)
    unknown = venv.scan("app", system="fedora:44")
    assert (alarms(unknown), unknown.system_packages) == (
        ["warning load-missing-library"],
        ("libgomp.so.1()(64bit)",),
    )


def test_what_the_standard_library_loads_here_serves_no_wheel_there(venv):
    require_system_libraries()
    venv.package("app", "import ssl, ctypes\nctypes.CDLL('libssl.so.3')\n")
    assert alarms(venv.scan("ssl", "sqlite3", system="manylinux2014")) == []
    assert alarms(venv.scan("app", system="manylinux2014")) == ["error load-missing-library"]
    assert alarms(venv.scan("app", system="debian:12")) == []


def test_a_missing_symbol_is_still_seen(venv):
    venv.package("app").extension("caller.c")
    assert alarms(venv.scan("app", system="debian:13")) == ["error load-missing-symbol"]


def test_packages_for_another_processor(tmp_path, venv):
    other = "aarch64" if platform.machine() == "x86_64" else "x86_64"
    needing(venv.package("app", "from . import _core\n"), "libstdc++.so.6", "GLIBCXX_3.4.29", machine=other)
    assert alarms(libaudit.scan(venv.site, system="debian:11")) == ["error cxx-runtime-too-old"]
    assert alarms(libaudit.scan(venv.site, system="debian:12")) == []


def test_glibc_alone_says_whose_libstdcxx_it_uses(venv):
    venv.package("app", "")
    assert any("this machine's libstdc++" in limit for limit in venv.scan("app", glibc="2.41").limits)
    assert not any("this machine's" in limit for limit in venv.scan("app", system="debian:13").limits)


def test_the_configuration_names_a_system_and_a_flag_wins(venv, tmp_path):
    needing(venv.package("app", "from . import _core\n"), "libc.so.6", "GLIBC_2.38")
    (config := tmp_path / "libaudit.toml").write_text('system = "debian:12"\n')
    assert "2.36" in only(venv.scan("app", config=config), "load-missing-version").message
    assert alarms(venv.scan("app", config=config, glibc="2.41")) == []


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--system", "debian:99"], "debian:13"),
        (["--system", "debain:12"], "did you mean debian:12"),
        (["--system", ""], "no data for the system ''"),
        (["--system", "alpine:3.20"], "musl"),
        (["--system", "debian:12", "--glibc", "2.28"], "not both"),
        (["--system", "debian:12", "--root", "/tmp"], "give one"),
    ],
)
def test_a_system_that_cannot_be_audited_for(venv, options, cause):
    scan = libaudit_command("scan", venv.path, *options)
    assert (scan.returncode, cause in " ".join(scan.stderr.split())) == (2, True)


def test_a_tag_between_two_policies_promises_its_own_glibc():
    promise = promised_by("manylinux_2_30", "x86_64")
    assert [promise.lacks_version(v) for v in ("GLIBC_2.30", "GLIBC_2.31")] == [False, True]
    assert promised_by("linux", "x86_64") is promised_by("manylinux_2_999", "x86_64") is None
