"""Which packages a report names. The stand-ins have the sonames of real libraries."""

import shutil
from dataclasses import replace

import pytest

import libaudit
from libaudit.systems import debian
from tests.support.building import Package, alarms, compile_library, only
from tests.support.command import libaudit_command
from tests.support.packing import RootVenv, assemble_root
from tests.support.reports import valid_report

DEBIAN_12 = 'PRETTY_NAME="Debian GNU/Linux 12 (bookworm)"\nVERSION_ID="12"\nID=debian\n'
LINE = "apt-get update && apt-get install -y --no-install-recommends "


@pytest.fixture(scope="module")
def stand_in(tmp_path_factory):
    folder = tmp_path_factory.mktemp("libraries")

    def library(name):
        return folder / name if (folder / name).exists() else compile_library(folder / name, "provider.c")

    return library


@pytest.fixture
def image(tmp_path):
    venv = RootVenv(assemble_root(tmp_path / "root"), "/opt/venv")
    (venv.root / "etc/os-release").write_text(DEBIAN_12)
    return venv


def packages_for(venv, source, system="debian:12"):
    venv.package("wrapper", f"import ctypes, ctypes.util, os\n{source}\n")
    return venv.scan("wrapper", system=system).system_packages


def test_one_round_is_enough_though_each_failure_hides_the_next(image, stand_in):
    optional = "try:\n    from . import _fast\nexcept ImportError:\n    pass\n"
    app = image.package("app", f"{optional}from . import _first\nimport scanner\n")
    app.extension("caller.c", name="_fast", links=[stand_in("libsndfile.so.1")])
    app.extension("caller.c", name="_first", links=[stand_in("libGL.so.1"), stand_in("libglib-2.0.so.0")])
    scanner = image.package("scanner", "from . import _core, _types\n")
    scanner.extension("caller.c", links=[stand_in("libzbar.so.0")])
    scanner.extension("caller.c", name="_types", links=[stand_in("libmagic.so.1")])

    report = libaudit.scan(image.inner, root=image.root, imports=["app"])

    assert report.system_packages == ("libgl1", "libglib2.0-0", "libmagic1", "libzbar0")
    remedy = report.findings[0].remedies[0]
    assert remedy.command == "apt-get install libgl1 libglib2.0-0 libmagic1 libzbar0"
    for name in ("libGL.so.1", "libglib-2.0.so.0", "libzbar.so.0", "libmagic.so.1"):
        assert name in image.run("import app").stderr
        assert debian.table(12).packages[name] in report.system_packages
        shutil.copy(stand_in(name), image.root / "usr/lib")
    assert image.run("import app").returncode == 0
    healthy = libaudit.scan(image.inner, root=image.root, imports=["app"])
    assert (alarms(healthy), healthy.system_packages) == ([], ())


def test_the_report_ends_with_the_line_and_an_ignore_takes_it_away(image, stand_in):
    image.package("app").extension("caller.c", links=[stand_in("libGL.so.1"), stand_in("libvendor.so.3")])
    scan = ["scan", "--root", image.root, image.inner]

    *_, lead, line = libaudit_command(*scan, env={"COLUMNS": 200}).stdout.splitlines()
    assert (line, "libvendor.so.3" in lead) == (LINE + "libgl1", True)
    document = valid_report(libaudit_command(*scan, "--format", "json").stdout)
    assert (document["system_packages"], document["system_commands"]) == (["libgl1"], [line])
    assert libaudit.scan(image.inner, root=image.root, ignore=["load-missing-library"]).system_packages == ()


@pytest.mark.parametrize(
    ("release", "command"),
    [
        (DEBIAN_12, "apt-get install libasound2"),
        ("ID=debian\r\nVERSION_ID='13'\r\n", "apt-get install libasound2t64"),
        ('ID=linuxmint\nID_LIKE="ubuntu debian"\n', "apt-get install libasound2"),
        ('ID="rocky"\nID_LIKE="rhel centos fedora"\n', "dnf install 'libasound.so.2()(64bit)'"),
        ('ID="sles"\n', "zypper install 'libasound.so.2()(64bit)'"),
        ("ID=alpine\n", "apk add so:libasound.so.2"),
        ("ID=nixos\n", None),
        ("", None),
    ],
)
def test_the_command_is_that_of_the_audited_system(image, stand_in, release, command):
    (image.root / "etc/os-release").write_text(release)
    image.package("app").extension("caller.c", links=[stand_in("libasound.so.2")])

    finding = only(libaudit.scan(image.inner, root=image.root, imports=["app"]), "load-missing-library")

    assert [remedy.command for remedy in finding.remedies] == [command]


TRY_EACH = """
for name in {}:
    try:
        library = ctypes.CDLL(name)
        break
    except OSError:
        pass
else:
    raise ImportError("no library")
"""
FIND = """
name = ctypes.util.find_library({!r})
if not name:
    raise ImportError("no library")
ctypes.CDLL(name)
"""


@pytest.mark.parametrize(
    ("source", "packages"),
    [
        ("ctypes.CDLL('libzbar.so')", ["libzbar-dev"]),
        (TRY_EACH.format(["libzbar.so", "libzbar.so.0", "zbar.dll"]), ["libzbar0"]),
        (TRY_EACH.format(["libzbar.so.7", "libzbar.so"]), ["libzbar-dev"]),
        (FIND.format("zbar"), ["libzbar0"]),
        (FIND.format("zbar") + FIND.format("magic"), ["libmagic1", "libzbar0"]),
        ("ctypes.CDLL(ctypes.util.find_library('zbar') or 'libzbar.so')", ["libzbar0"]),
        ("ctypes.util.find_library('magic')\nctypes.CDLL('libzbar.so')", ["libzbar-dev"]),
        ("ctypes.CDLL('/usr/lib/x86_64-linux-gnu/libzbar.so.0')", ["libzbar0"]),
        ("ctypes.CDLL(os.path.dirname(__file__) + '/libzbar.so.0')", []),
        ("ctypes.CDLL('libnss3.so')", ["libnss3"]),
    ],
)
def test_a_development_package_only_where_nothing_else_will_do(venv, source, packages):
    assert list(packages_for(venv, source)) == packages


def test_a_library_that_a_wheel_should_bring_is_not_taken_from_the_system(venv, stand_in):
    assert debian.table(12).packages["libtorch.so"].endswith("-dev")
    venv.package("vision").extension("caller.c", links=[stand_in("libtorch.so")])
    report = venv.scan("vision", system="debian:12")
    assert (alarms(report), report.system_packages) == (["error load-missing-library"], ())


def test_a_release_that_the_system_does_not_have(venv):
    assert packages_for(venv, "ctypes.CDLL('libssl.so.1.1')", "debian:11") == ()  # part of its base
    report = venv.scan("wrapper", system="debian:12")
    assert report.system_packages == ()
    assert "Debian 12 has no libssl.so.1.1; its libssl.so.3 is no substitute" in report.findings[0].details


def test_an_optional_library_is_named_and_stays_out_of_the_line(venv, stand_in):
    venv.package("app", "").library("plugins/libsql.so", "caller.c", links=[stand_in("libpq.so.5")])
    report = venv.scan(system="debian:12")
    note = next(finding for finding in report.findings if "libpq.so.5" in finding.terms)
    assert (note.remedies[-1].command, report.system_packages) == ("apt-get install libpq5", ())


def test_a_finding_that_a_real_run_refutes_asks_for_nothing(venv):
    assert packages_for(venv, "ctypes.CDLL('libzbar.so.0')") == ("libzbar0",)
    report = venv.scan("wrapper", system="debian:12")
    assert replace(report, findings=(replace(report.findings[0], confirmed=False),)).system_packages == ()


@pytest.mark.parametrize(("library", "offered"), [("libGL.so.1", True), ("libzbar.so.0", False)])
def test_another_wheel_is_offered_only_for_what_it_does_without(venv, stand_in, library, offered):
    venv.package("opencv-python", module="cv2").extension("caller.c", links=[stand_in(library)])
    finding = only(venv.scan("cv2", system="debian:12"), "load-missing-library")
    assert any("opencv-python-headless" in (remedy.command or "") for remedy in finding.remedies) == offered


@pytest.mark.parametrize(
    ("pin", "has_other_part", "offered"),
    [("==1.0", False, True), (">=1", False, False), ("==1.0", True, False)],
)
def test_a_part_that_an_extra_pins_to_the_own_release_is_offered(
    venv, stand_in, pin, has_other_part, offered
):
    requires = [f"engine-{part}{pin}; extra == '{part}'" for part in ("gpu", "cpu")]
    venv.package("engine", requires=requires).extension("caller.c", links=[stand_in("libengine-core.so")])
    if has_other_part:
        venv.package("engine_gpu", "")
    finding = only(venv.scan("engine"), "load-missing-library")
    commands = [remedy.command.split()[-1] for remedy in finding.remedies if remedy.command]
    assert commands == ["engine-cpu==1.0", "engine-gpu==1.0"] * offered


def test_a_root_is_audited_as_it_is_whatever_system_is_named(image, stand_in):
    library = shutil.copy(stand_in("libGL.so.1"), image.root / "usr/lib")
    image.package("app").extension("caller.c", links=[library])
    report = libaudit.scan(image.root, system="debian:10")
    assert (alarms(report), "debian:10 was not assumed" in " ".join(report.limits)) == ([], True)


def test_each_finding_names_all_that_its_own_imports_lack(venv):
    venv.package("one", "import ctypes, ctypes.util\n" + FIND.format("magic"))
    venv.package("two", "import ctypes, ctypes.util\n" + FIND.format("magic") + FIND.format("zbar"))
    venv.package("three", "import ctypes, ctypes.util\n" + FIND.format("opus") + FIND.format("magic"))
    report = venv.scan("one", "two", "three", system="debian:12")
    assert {finding.modules: finding.remedies[0].command for finding in report.findings} == {
        ("one", "two"): "apt-get install libmagic1 libzbar0",
        ("three",): "apt-get install libmagic1 libopus0",
    }


@pytest.mark.parametrize(
    ("then", "packages"),
    [("ctypes.CDLL(name or input())", ("libmagic1", "libzbar0")), ("pass", ("libmagic1",))],
)
def test_a_search_in_vain_joins_the_line_where_a_gap_follows(venv, then, packages):
    venv.package("unsure", f"import ctypes, ctypes.util\nname = ctypes.util.find_library('zbar')\n{then}\n")
    assert packages_for(venv, "import unsure\n" + FIND.format("magic")) == packages


def test_an_application_is_followed_past_its_failed_imports(venv, tmp_path):
    lazily = "def scan():\n    ctypes.CDLL('libzbar.so.0')\n    ctypes.CDLL('libdmtx.so.0')\n"
    venv.package("codes", "import ctypes, ctypes.util\n" + FIND.format("magic") + lazily)
    (script := tmp_path / "serve.py").write_text("import codes\ncodes.scan()\n")
    report = libaudit.scan([venv.path, script], system="debian:12")
    assert report.system_packages == ("libdmtx0b", "libmagic1", "libzbar0")


@pytest.mark.parametrize(("runpath", "offered"), [("$ORIGIN/../../..", True), ("$ORIGIN", False)])
def test_conda_forge_is_offered_where_the_search_reaches_the_prefix(image, stand_in, runpath, offered):
    prefix, version = image.root / "opt/conda", image.site.parent.name
    for folder in ("bin", f"lib/{version}"):
        shutil.copytree(image.root / "usr" / folder, prefix / folder, symlinks=True)
    (prefix / "conda-meta").mkdir()
    (prefix / "conda-meta/python-3-0.json").write_text('{"name": "python", "version": "3", "files": []}')
    (site := prefix / "lib" / version / "site-packages").mkdir()
    package = Package(site, "app", "1.0", (), "app")
    package.file("__init__.py", "from . import _core\n")
    package.extension("caller.c", links=[stand_in("libodbc.so.2")], runpath=runpath)

    finding = libaudit.scan("/opt/conda", root=image.root, imports=["app"]).findings[0]

    assert any("unixodbc" in (remedy.command or "") for remedy in finding.remedies) == offered


def test_a_search_in_a_branch_that_was_not_followed_joins_the_line(venv):
    configured = """import ctypes, ctypes.util
try:
    path = input()
except EOFError:
    path = ctypes.util.find_library("pcap")
ctypes.CDLL(path)
"""
    venv.package("capture", configured)
    assert packages_for(venv, "import capture\n" + FIND.format("magic")) == ("libmagic1", "libpcap0.8")
