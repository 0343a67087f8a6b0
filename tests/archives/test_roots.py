"""Each verdict is compared with a run of the root's own Python under `chroot`."""

import shutil
import subprocess

import pytest

import libaudit
from tests.support.building import alarms, only
from tests.support.packing import RootVenv, tar_of_folder, write_image
from tests.support.tools import system_file

MISSING = ["error load-missing-library"]


@pytest.fixture(params=["folder", "image"])
def scan(request, root, tmp_path):
    def scan_root(target=None, **options):
        where = root if request.param == "folder" else write_image(tmp_path / "i.tar", tar_of_folder(root))
        return libaudit.scan(target, root=where, **options)

    return scan_root


def put(library, folder):
    folder.mkdir(parents=True, exist_ok=True)
    return shutil.copy(library, folder)


def test_the_hosts_variables_do_not_reach_in(app, library, scan, monkeypatch):
    put(library, app.root / library.parent.relative_to("/"))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(library.parent))
    given = {"LD_LIBRARY_PATH": str(library.parent)}

    assert (app.run("import app").returncode, alarms(scan())) == (1, MISSING)
    assert (app.run("import app", **given).returncode, alarms(scan(env=given))) == (0, [])


def test_the_hosts_cache_and_default_folders_do_not_reach_in(root, scan):
    venv = RootVenv(root, "/opt/venv")
    venv.package("app").extension(links=["-lstdc++"])

    assert "libstdc++.so.6: cannot open" in venv.run("import app").stderr
    assert alarms(scan()) == MISSING


@pytest.mark.parametrize("climb", ["", "../" * 20])
def test_links_resolve_inside(app, library, scan, climb):
    (app.root / "usr/lib/libneeded.so.1").symlink_to(f"{climb}{library}")
    assert (app.run("import app").returncode, alarms(scan())) == (1, MISSING)

    put(library, app.root / library.parent.relative_to("/"))
    assert (app.run("import app").returncode, alarms(scan())) == (0, [])


def test_the_roots_cache_is_read(app, library, scan):
    put(library, app.root / "opt/vendor")
    (app.root / "etc/ld.so.conf").write_text("/opt/vendor\n")
    assert (app.run("import app").returncode, alarms(scan())) == (1, MISSING)

    subprocess.run(["unshare", "-r", system_file("/sbin/ldconfig", "libc-bin"), "-r", app.root], check=True)
    report = scan("/opt/venv", imports=["app"])

    assert (app.run("import app").returncode, alarms(report)) == (0, [])
    assert report.loaded[-1].endswith(("root/opt/vendor/libneeded.so.1", "i.tar!/opt/vendor/libneeded.so.1"))


def test_commands_are_spelled_as_inside(app, scan):
    assert only(scan(), "load-missing-library").reproducer == '/opt/venv/bin/python -c "import app"'


def test_a_target_has_several_spellings(app, tmp_path):
    (tmp_path / "alias").symlink_to(app.root)
    targets = [None, "/opt/venv", "opt/venv", "/opt/venv/bin/python", app.path, tmp_path / "alias/opt/venv"]

    reports = [libaudit.scan(target, root=app.root) for target in targets]

    assert [alarms(report) for report in [*reports, libaudit.scan(app.root)]] == [MISSING] * 7
    assert {report.target.path for report in reports[1:]} == {str(app.path)}


def test_an_environment_outside_is_audited_as_if_mounted(app, library, tmp_path):
    outside = shutil.move(app.path, tmp_path / "outside")
    assert alarms(libaudit.scan(outside, root=app.root)) == MISSING

    put(library, app.root / "usr/lib")
    report = libaudit.scan(outside, root=app.root, imports=["app"])

    assert alarms(report) == []
    assert all(path.startswith((str(app.root), str(outside))) for path in report.loaded)


def test_the_hosts_python_is_no_stand_in(root):
    (root / "usr/bin/python3").unlink()

    with pytest.raises(libaudit.LibauditError, match="is not in"):
        libaudit.scan("/usr/bin/python3", root=root)


def test_a_root_without_python_is_no_pass(tmp_path):
    with pytest.raises(libaudit.LibauditError, match="there is no Python environment in"):
        libaudit.scan(root=tmp_path)
