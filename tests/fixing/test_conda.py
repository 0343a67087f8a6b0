"""A fix of a conda prefix. Its Python is a copy of the running one."""

import json
import platform
import subprocess
import sys

import pytest

from libaudit.fixing.places import undo
from tests.fixing.shelf import applied, copy_python, moves, tree
from tests.support.indexes import SUBDIR, pack_conda

pytest.importorskip("rattler", reason="needs py-rattler")
LIBRARY = "lib/python{}.{}".format(*sys.version_info)


@pytest.fixture
def prefix(tmp_path, builds, monkeypatch):
    """`import app` fails with libshared 1, which the user has asked for."""
    monkeypatch.setenv("RATTLER_CACHE_DIR", str(tmp_path / "cache"))
    prefix, channel = tmp_path.resolve() / "project/env", tmp_path / "channel"
    copy_python(prefix)
    (prefix / "conda-meta").mkdir()
    place = f"{LIBRARY}/site-packages"
    app = {f"{place}/app/__init__.py": b"from ._core import call\n"}
    app[f"{place}/app/_core.abi3.so"] = builds.module["new"].read_bytes()
    old, new = ({f"{place}/base/libshared.so.1": builds.library[age].read_bytes()} for age in ("old", "new"))
    for name, version, files, depends in (
        ("python", platform.python_version(), {}, []),
        ("app", "1", app, ["libshared", "python"]),
        ("libshared", "1", old | {"share/old/notes": b""}, []),
    ):
        for member, data in files.items():
            (prefix / member).parent.mkdir(parents=True, exist_ok=True)
            (prefix / member).write_bytes(data)
        stem = f"{name}-{version}-0"
        record = {"name": name, "version": version, "build": "0", "files": list(files), "depends": depends}
        record |= {"url": f"{channel.as_uri()}/{SUBDIR}/{stem}.tar.bz2", "subdir": SUBDIR}
        (prefix / f"conda-meta/{stem}.json").write_text(json.dumps(record))
    (prefix / "conda-meta/history").write_text(
        '# cmd: mamba create\n# update specs: ["app", "libshared=1"]\n'
    )
    pack_conda(channel, SUBDIR, "libshared", "2", new, ["python <3"])
    pack_conda(channel, SUBDIR, "libshared", "3", new | {"share/new/notes": ""}, ["part"])
    pack_conda(channel, SUBDIR, "libshared", "4", new)
    pack_conda(channel, "noarch", "part", "1", {"share/part": ""}, noarch="generic")
    return prefix


def test_a_conda_package_is_changed_recorded_and_restored(prefix):
    def works():
        return (
            subprocess.run([prefix / "bin/python", "-Bc", "import app"], capture_output=True).returncode == 0
        )

    (prefix.parent / "environment.yml").write_text("dependencies:\n  - app  # ours\n")
    before = tree(prefix.parent)
    assert not works()
    plan = applied(prefix)
    assert moves(plan) == [("libshared", "1", "3"), ("part", None, "1")] and works()
    assert plan.steps[0].command.startswith("mamba install") and "has to move" in plan.steps[0].details[0]
    assert sorted(path.name for path in (prefix / "share").iterdir()) == ["new", "part"]
    assert (prefix / "conda-meta/history").read_text().endswith('# update specs: ["libshared=3"]\n')
    assert (
        prefix.parent / "environment.yml"
    ).read_text() == "dependencies:\n  - app  # ours\n  - libshared=3\n"
    undo(str(prefix), {})
    assert tree(prefix.parent) == before
