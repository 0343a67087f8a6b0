"""environment.yml, pixi.lock, conda-lock.yml and explicit lists."""

import pytest
import yaml

import libaudit
from tests.support.building import alarms
from tests.support.indexes import SUBDIR

pytest.importorskip("rattler", reason="needs py-rattler")
FAILURE = ["error load-missing-symbol"]


def environment_file(project, channel, *items):
    return project.write("environment.yml", yaml.dump({"channels": [channel], "dependencies": list(items)}))


def scan(path, **options):
    return libaudit.scan(path, imports=["user"], **options)


def releases(report):
    return [f"{package.name} {package.version}" for package in report.resolved]


def test_an_environment_file_with_its_pip_section(project, channel):
    project.write("more.txt", "tool\n")
    items = ["user", "libshared=1=0", {"sel(win)": "absent"}, {"pip": ["plain<1.1", "-r more.txt"]}]

    steps = []

    report = scan(environment_file(project, channel, *items), no_cache=True, progress=steps.append)

    assert "downloading libuser" in steps
    assert (alarms(report), report.target.python) == (FAILURE, "3.12")
    assert releases(report) == [
        "libshared 1",
        "libuser 1",
        "plain 1.0",
        "python 3.12.1",
        "tool 1.0",
        "user 1",
    ]
    assert f"environment.yml!/{report.target.platform}/lib/libuser.so" in report.findings[0].libraries[0].path


def test_with_replaces_what_conda_installed(project, channel):
    report = scan(environment_file(project, channel, "user"), with_packages=["libshared<2", "plain"])

    assert (alarms(report), report.findings[0].from_wheels) == (FAILURE, True)
    assert "audited as if installed: plain 1.1 and libshared 1, in place of libshared 2" in report.assumed


def test_a_pixi_lock_with_a_wheel_that_has_no_hash(project, channel, locked):
    entries = [{"pypi" if url.endswith(".whl") else "conda": url} for _, url, _ in locked]
    packages = [entry | {"sha256": digest} for entry, (_, _, digest) in zip(entries, locked, strict=True)]
    packages[-1] = entries[-1] | {"name": "plain", "version": "1.0"}
    environments = {
        name: {"channels": [{"url": channel}], "packages": {SUBDIR: chosen}}
        for name, chosen in (("default", entries), ("bare", entries[:1]))
    }
    text = yaml.dump({"version": 6, "environments": environments, "packages": packages}, sort_keys=False)
    path = project.write("pixi.lock", text)

    report = scan(path)

    assert (alarms(report), "plain 1.0" in releases(report)) == (FAILURE, True)
    assert releases(libaudit.scan(path, groups=["bare"])) == ["python 3.12.1"]
    with pytest.raises(libaudit.TargetError, match="not locked for windows-x86_64"):
        project.scan("pixi.lock")
    with pytest.raises(libaudit.TargetError, match="version 99 of its format"):
        scan(project.write("pixi.lock", text.replace("version: 6", "version: 99")))


def test_a_conda_lock_and_an_explicit_list(project, locked):
    packages = [
        {"name": name, "manager": "conda", "platform": SUBDIR, "url": url, "hash": {"sha256": digest}}
        for name, url, digest in locked
    ]
    packages[-1] |= {"manager": "pip", "category": "docs"}
    lock = {"version": 1, "metadata": {"platforms": [SUBDIR]}, "package": packages}
    path = project.write("conda-lock.yml", yaml.dump(lock))
    explicit = project.write("spec.txt", "@EXPLICIT\n" + "".join(f"{url}#{d}\n" for _, url, d in locked[:-1]))

    plain, with_docs, listed = scan(path), scan(path, groups=["docs"]), scan(explicit)

    assert alarms(plain) == alarms(listed) == FAILURE
    assert (
        releases(plain) == releases(listed) == [name for name in releases(with_docs) if name != "plain 1.0"]
    )
    assert len(with_docs.resolved) == 5


def test_what_cannot_be_had_is_refused(project, channel, locked, monkeypatch, tmp_path):
    with pytest.raises(libaudit.TargetError, match=r"cannot solve for .*libshared >2"):
        scan(environment_file(project, channel, "user", "libshared>2"))
    lines = "@EXPLICIT\n" + "".join(f"{url}#{digest}\n" for _, url, digest in locked[:-1])
    scan(project.write("spec.txt", lines))
    assert alarms(scan("spec.txt", offline=True)) == FAILURE
    with pytest.raises(libaudit.TargetError, match=r"(?i)hash"):
        scan(project.write("wrong.txt", lines.replace(locked[1][2], "0" * 64)))
    monkeypatch.setenv("RATTLER_CACHE_DIR", str(tmp_path / "empty"))
    with pytest.raises(libaudit.TargetError, match="not in the cache, and --offline"):
        scan("spec.txt", offline=True)


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        (f"file:///channel/{SUBDIR}/readme.md", "'readme.md' is not named as a conda package is"),
        (f"http://me:word@127.0.0.1:port/{SUBDIR}/a-1-0.conda", "no conda package's address: invalid port"),
    ],
)
def test_a_line_that_is_no_package_is_named(project, url, cause):
    with pytest.raises(libaudit.TargetError, match=cause) as refusal:
        scan(project.write("spec.txt", f"@EXPLICIT\n{url}\n"))
    assert "word" not in str(refusal.value)


def test_a_channel_with_a_placeholder_for_its_host_is_refused_by_name(project, capfd):
    path = environment_file(project, "https://user:secret@{{mirror}}/conda", "user")
    with pytest.raises(libaudit.LibauditError, match=r"illegal character in its name: \{\{mirror\}\}$"):
        scan(path, offline=True)
    assert capfd.readouterr().err == ""
