"""Requirements files and pyproject.toml, which are still to be resolved."""

import shutil

import pytest

import libaudit
from libaudit.targets.locks.project_tables import specifier_of
from tests.support.building import alarms, compile_library, only
from tests.support.indexes import project_that_tells, sha256
from tests.support.packing import assemble_root, pack_wheel
from tests.support.tools import require_system_libraries


def gaps(report):
    return sorted(gap.distribution for gap in report.gaps)


def test_it_gives_the_findings_of_the_installed_form_and_writes_nothing(project, venv):
    require_system_libraries()
    path = project.write("requirements.txt", "old==1.0\nnew\n")
    project.uv("pip", "install", "--python", venv.python, "-r", path)
    before = sorted(project.path.rglob("*"))

    report, installed = libaudit.scan(path), venv.scan()

    assert "newer_answer" in venv.run("import old, new").stderr
    assert alarms(report) == ["error load-missing-symbol"]
    assert [(f.fingerprint, f.message) for f in report.findings] == [
        (f.fingerprint, f.message) for f in installed.findings
    ]
    assert (report.library_count, report.gaps) == (installed.library_count, installed.gaps)
    assert sorted(project.path.rglob("*")) == before
    library = only(report, "load-missing-symbol").libraries[0].path
    assert library.startswith(f"{path}!/") and libaudit.explain(library, path).matches


def test_a_root_or_a_named_system_takes_the_place_of_this_machine(project, tmp_path):
    root = assemble_root(tmp_path / "root")
    library = compile_library(tmp_path / "libneeded.so.1", "provider.c")
    module = compile_library(
        tmp_path / "m.so", "extension.c", "caller.c", links=[library], defines=["MODULE=m"]
    )
    pack_wheel(project.path, "m", {"m.abi3.so": module})
    path, python = project.write("requirements.txt", "-f .\nm\n"), (root / "usr/bin/python3").readlink().name

    def scan(**options):
        return libaudit.scan(path, python=python.removeprefix("python"), **options)

    assert alarms(scan(root=root)) == alarms(scan(system="debian:12")) == ["error load-missing-library"]
    shutil.copy(library, root / "usr/lib")
    supplied = scan(root=root)
    assert alarms(supplied) == [] and f"audited as a venv of /usr/bin/{python}" in supplied.assumed
    assert scan(system="alpine:3.20").target.platform.endswith("-musl")


def test_includes_constraints_markers_and_hashes(project, index):
    digest = sha256(index.files / "tool-1.0-py3-none-any.whl")
    project.write("deps/limits.txt", "plain<1.1\ndocs==1.0\n")
    project.write(
        "deps/base.txt", f"-c limits.txt\napp==1.0  # why\ntool==1.0 \\\n  --hash=sha256:{digest}\n"
    )
    text = "-r deps/base.txt\nwinonly ; sys_platform == 'win32'\nextra; python_version < '3.9'\n"
    project.write("requirements.txt", text.replace("\n", "\r\n"), "utf-16")

    report = project.scan("requirements.txt", platforms=["windows-x86_64", "macos-aarch64"])

    assert {f"{p.name} {p.version}": len(p.platforms) for p in report.resolved} == {
        "app 1.0": 2,
        "plain 1.0": 2,
        "tool 1.0": 2,
        "winonly 1.0": 1,
    }
    assert not report.gaps
    assert "extra 1.0" in project.releases("requirements.txt", python="3.8")


def test_index_options_and_paths_start_from_the_file(project, index):
    (project.path / "sub/wheels").mkdir(parents=True)
    for name in ("plain", "tool"):
        wheel = f"{name}-1.0-py3-none-any.whl"
        (project.path / "sub" / ("wheels" if name == "plain" else "") / wheel).symlink_to(index.files / wheel)
    project.write("sub/requirements.txt", f"--no-index\n-f wheels\nplain\n./{wheel}\n")

    assert project.releases("sub/requirements.txt") == ["plain 1.0", "tool 1.0"]
    with pytest.raises(libaudit.TargetError, match="docs was not found in the provided package locations"):
        project.scan("sub/requirements.txt", with_packages=["docs"])


def test_a_package_without_a_wheel_is_a_gap_and_holds_no_other_back(project):
    project.write("requirements.txt", "needy\nold\nplain\n")

    report = project.scan("requirements.txt", strict=True)

    assert [f"{p.name} {p.version}" for p in report.resolved] == ["needy 2.0", "plain 1.1"]
    assert gaps(report) == ["old", "source"] and report.fails()


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("-e ./local", "local"),
        ("-e file:local", "local"),
        ("local @ file://{project}/local", "local"),
        ("--no-binary source\nsource", "source"),
        ("source @ {index}/files/source-1.0.tar.gz", "source"),
        ("-e git+{index}/source.git#egg=source", "source"),
    ],
)
def test_nothing_is_built(project, index, line, name):
    for file, text in project_that_tells("local", index.witness).items():
        project.write(f"local/{file}", text)
    project.write("requirements.txt", line.format(project=project.path, index=index.url) + "\nplain\n")

    report = project.scan("requirements.txt")

    assert (gaps(report), [package.name for package in report.resolved]) == ([name], ["plain"])


def test_no_setting_of_uv_brings_a_build_back(project, monkeypatch):
    project.write(
        "uv.toml", 'no-binary-package = ["source"]\n[pip]\nno-binary = ["source"]\nresolution = "lowest"\n'
    )
    project.write("requirements.txt", "source\nplain\n")
    monkeypatch.setenv("UV_NO_BINARY_PACKAGE", "source")

    assert project.releases("requirements.txt") == ["plain 1.0"]


def test_a_project_chooses_by_extras_and_groups(project):
    project.write("lib/pyproject.toml", '[project]\nname = "lib"\nversion = "1"\ndependencies = ["app<2"]\n')
    more = """
        [project.optional-dependencies]
        more = ["extra"]
        all = ["demo[more]"]
        [dependency-groups]
        dev = ["tool"]
        site = ["docs", {include-group = "dev"}]
        [tool.uv]
        constraint-dependencies = ["plain<1.1"]
        sources.lib = {path = "lib", editable = true}
    """
    project.pyproject("lib", more=more)

    assert project.releases("pyproject.toml") == ["app 1.0", "plain 1.0", "tool 1.0"]
    chosen = project.releases("pyproject.toml", extras=["all"], default_groups=False)
    assert chosen == ["app 1.0", "extra 1.0", "plain 1.0"]
    assert "docs 1.0" in project.releases("pyproject.toml", groups=["site"])
    with pytest.raises(libaudit.UsageError, match="no extra 'al'; it has all and more"):
        project.scan("pyproject.toml", extras=["al"])


def test_a_package_can_be_tied_to_an_index(project, index, tmp_path):
    (own := tmp_path / "own/plain").mkdir(parents=True)
    (own / "index.html").write_text(f'<a href="{index.url}/files/plain-1.0-py3-none-any.whl">plain</a>')
    more = """
        [tool.uv]
        sources.plain = {index = "own"}
        index = [{name = "own", url = "../own", explicit = true}]
    """
    project.pyproject("plain", "tool", more=more)

    assert project.releases("pyproject.toml") == ["plain 1.0", "tool 1.0"]


def test_poetrys_tables(project):
    text = """
        [tool.poetry.dependencies]
        python = "~3.9"
        app = "^1.0"
        winonly = {version = "*", platform = "win32"}
        extra = {version = "*", optional = true}
        [tool.poetry.extras]
        more = ["extra"]
        [tool.poetry.group.docs]
        optional = true
        dependencies.docs = "*"
    """
    project.write("pyproject.toml", text)

    report = project.scan("pyproject.toml", platforms=["macos-aarch64"], extras=["more"])

    assert (report.target.python, [p.name for p in report.resolved]) == ("3.9", ["app", "extra", "plain"])


@pytest.mark.parametrize(
    ("poetry", "standard"),
    [
        ("^1.2.3", ">=1.2.3,<2"),
        ("^0.2.3", ">=0.2.3,<0.3"),
        ("~1.2.3", ">=1.2.3,<1.3"),
        ("~=1.2", "~=1.2"),
        ("1.2.*", "==1.2.*"),
        (">= 1, < 2", ">=1,<2"),
        ("~2.7 || ^3.8", ">=2.7,<4"),
        ("*", ""),
    ],
)
def test_poetrys_constraints(poetry, standard):
    assert specifier_of(poetry) == standard


def test_the_python_comes_from_the_project(project):
    project.write(".python-version", "3.13.1\n")
    project.write("sub/requirements.txt", "plain\n")
    project.write(
        "old.txt", "#\n# This file is autogenerated by pip-compile with Python 3.8\n#\nplain==1.0\n"
    )

    assert [project.scan(name).target.python for name in ("sub/requirements.txt", "old.txt")] == [
        "3.13",
        "3.8",
    ]


def test_a_project_folder_without_an_environment_stands_for_its_file(project):
    project.write("requirements.txt", "plain\n")
    project.pyproject("tool")

    assert libaudit.scan(".", imports=["plain"]).target.path == str(project.path / "requirements.txt")
