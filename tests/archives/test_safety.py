import gzip
import signal
import subprocess
import sys
import tarfile
import zipfile

import pytest

import libaudit
from libaudit.files.archives import scratch
from tests.support.command import libaudit_command
from tests.support.packing import (
    docker_members,
    hard_link,
    oci_members,
    pack_wheel,
    symlink,
    tar_of,
    write_image,
)

PACKAGES = {"app/a-1.dist-info/METADATA": "Name: a\n" * 200, "app/a/__init__.py": "x = 1\n" * 200}


def refusal(target):
    with pytest.raises(libaudit.LibauditError) as caught:
        libaudit.scan(target)
    return str(caught.value)


def test_members_that_lead_outside_are_refused(tmp_path):
    for name in ("../escaped", "a/../../escaped"):
        assert "lies outside it" in refusal(write_image(tmp_path / "i.tar", tar_of({name: "x"})))
        assert "lies outside it" in refusal(pack_wheel(tmp_path, "a", {name: "x"}))
    assert "lies outside it" in refusal(pack_wheel(tmp_path, "a", {f"{tmp_path}/escaped": "x"}))
    assert list(tmp_path.rglob("escaped")) == []


def test_links_and_whiteouts_never_touch_the_host(tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "kept").write_text("mine")
    links = {"absolute": symlink(str(outside)), "relative": symlink("../" * 20 + str(outside))}
    writes = {"absolute/kept": "x", "relative/new": "x", f"{outside}/other": "x", "absolute/.wh.kept": ""}

    report = libaudit.scan(write_image(tmp_path / "i.tar", tar_of(PACKAGES | links), tar_of(writes)))

    assert report.target.path.endswith("i.tar!/app")
    assert {path.name: path.read_text() for path in outside.iterdir()} == {"kept": "mine"}
    layer = tar_of({"copy": hard_link(str(outside / "kept"))})
    assert "hard link to no file" in refusal(write_image(tmp_path / "i.tar", layer))


def test_a_member_behind_a_loop_is_refused(tmp_path):
    layer = tar_of({"a": symlink("b"), "b": symlink("a"), "a/file": "x"})

    assert "loop of links" in refusal(write_image(tmp_path / "i.tar", layer))


def test_an_archive_cut_anywhere_is_refused(tmp_path):
    saved = tar_of(docker_members({"a:1": ([tar_of(PACKAGES)], {})}))
    wheel = pack_wheel(tmp_path, "a", {"a.py": "x = 1\n"})
    archives = {
        "i.tar": saved,
        "plain.tar": tar_of(PACKAGES),
        "i.tgz": gzip.compress(saved),
        wheel.name: wheel.read_bytes(),
    }

    for name, data in archives.items():
        end = len(data.rstrip(b"\0")) + 512 if name.endswith(".tar") else len(data)
        for length in [*range(0, end, 256), end - 1]:
            (tmp_path / name).write_bytes(data[:length])
            assert "cut short" in refusal(tmp_path / name)
    assert libaudit_command("scan", tmp_path / "i.tgz").returncode == 2


def test_damage_inside_a_layer_or_a_wheel_is_refused(tmp_path):
    layer, image = tar_of(PACKAGES), tmp_path / "i.tar"
    for members in (docker_members({"a:1": ([layer], {})}), oci_members([layer], bytes)):
        image.write_bytes(tar_of(members).replace(b"x = 1", b"x = 2", 1))
        assert "does not match its digest" in refusal(image)
        image.write_bytes(tar_of({name: data for name, data in members.items() if data != layer}))
        assert "which its manifest names" in refusal(image)
    image.write_bytes(layer.replace(b"app/a/__init__", b"app/b/__init__"))
    assert "a header makes no sense" in refusal(image)
    wheel = pack_wheel(tmp_path, "a", {"a.py": "x = 1\n"}, method=zipfile.ZIP_STORED)
    wheel.write_bytes(wheel.read_bytes().replace(b"x = 1", b"x = 2"))
    assert "Bad CRC" in refusal(wheel)


def test_a_layer_without_padding_is_sound_when_its_digest_matches(tmp_path):
    image = write_image(tmp_path / "i.tar", tar_of(PACKAGES).rstrip(b"\0"))

    assert libaudit.scan(image).target.kind == "folder"


@pytest.mark.parametrize(
    ("size", "kind", "words"),
    [
        (2**40, tarfile.REGTYPE, "more than 256 GiB"),
        (2**33, tarfile.REGTYPE, "more than 200 times its size"),
        (2**30, tarfile.XHDTYPE, "header of more than 2 MiB"),
    ],
)
def test_a_claimed_size_is_refused_before_anything_is_read(tmp_path, size, kind, words):
    info = tarfile.TarInfo("large")
    info.size, info.type = size, kind

    layer = info.tobuf(tarfile.GNU_FORMAT) + bytes(3 * 2**20)

    assert words in refusal(write_image(tmp_path / "i.tar", layer))


def test_the_other_limits(tmp_path, monkeypatch):
    image = tmp_path / "i.tar"
    assert libaudit.scan(write_image(image, tar_of(PACKAGES | {"d/" * 127 + "f": ""}))).findings == ()
    assert "more than 128 deep" in refusal(write_image(image, tar_of({"d/" * 128 + "f": ""})))
    assert "more than 4,096 characters" in refusal(pack_wheel(tmp_path, "a", {"n" * 4097: ""}))
    assert "more than 1,000 layers" in refusal(write_image(image, *[tar_of({})] * 1001))
    monkeypatch.setattr(scratch, "MAX_MEMBERS", 20)
    many = {str(number): "" for number in range(21)}
    assert "more than 20 members" in refusal(write_image(image, tar_of(many)))
    assert "more than 20 members" in refusal(pack_wheel(tmp_path, "a", many))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_no_scratch_folder(tmp_path, temporary_folder, number):
    program = (
        "import signal, sys, time\n"
        "from libaudit.audit.session import open_session\n"
        "from libaudit.audit.options import Options\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "signal.signal(signal.SIGHUP, signal.SIG_DFL)\n"
        "with open_session(sys.argv[1:], Options()), open_session(sys.argv[1:], Options()):\n"
        "    print(flush=True)\n"
        "    for _ in range(600): time.sleep(0.1)\n"  # 3.15 sleeps through a signal that came just before
    )
    command = [sys.executable, "-c", program, pack_wheel(tmp_path, "a", {"a.py": "x = 1\n"})]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        process.stdout.readline()
        assert len(list(temporary_folder.iterdir())) == 2

        process.send_signal(number)

        assert process.wait(30) == -number
    assert list(temporary_folder.iterdir()) == []
