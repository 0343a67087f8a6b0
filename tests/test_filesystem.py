import os
import random

import pytest

from libaudit.files.archives.scratch import Budget
from libaudit.files.archives.tree import Tree, empty_root
from libaudit.files.contents import OnDisk
from libaudit.files.system import FileSystem, Symlink
from libaudit.files.text import decode_text


def test_links_resolve_as_the_kernel_does_on_disk_and_in_an_overlay(tmp_path):
    for seed in range(60):
        chance, top = random.Random(seed), tmp_path / str(seed)
        (top / "a/b").mkdir(parents=True)
        (top / "a/file").write_text("content")
        image = empty_root(f"{top}!")
        tree = Tree(image, Budget(0))
        tree.put(f"{top}!/a/b", "folder")
        tree.put(f"{top}!/a/file", OnDisk(str(top / "a/file")))

        def some_path(chance=chance):
            return "/".join(chance.choices(["a", "b", "x", "y", "file", ".", "b/.."], k=chance.randint(1, 3)))

        for name in ("x", "y", "a/x", "a/y", "a/b/x"):
            (top / name).symlink_to(target := some_path())
            tree.put(f"{top}!/{name}", Symlink(target))
        image.forget()
        disk = FileSystem()
        for path in (some_path() for _ in range(40)):
            exists = os.path.exists(f"{top}/{path}")
            expected = os.path.realpath(f"{top}/{path}") if exists else None
            assert disk.real(f"{top}/{path}") == expected, (seed, path)
            assert image.real(f"{top}!/{path}") == (expected and expected.replace(str(top), f"{top}!"))


def test_a_listed_file_needs_no_look_of_its_own_and_a_listed_link_is_still_followed(tmp_path, monkeypatch):
    plain, linked = tmp_path / "plain", tmp_path / "linked"
    plain.mkdir(), linked.mkdir()
    (plain / "file").touch()
    (linked / "file").symlink_to(plain / "file")
    files = FileSystem()
    assert files.entries(str(linked)) == files.entries(str(plain)) == {"file": False}
    assert files.real(str(linked / "file")) == str(plain / "file")
    assert files.real(str(plain / "other")) is None

    files = files.fork()
    files.entries(str(plain))
    with monkeypatch.context() as patch:
        patch.delattr(os, "lstat")
        assert files.real(str(plain / "file")) == str(plain / "file")


def test_nothing_leads_out_of_a_root(tmp_path):
    (tmp_path / "secret").write_text("host")
    root = tmp_path / "root"
    root.mkdir()
    (root / "absolute").symlink_to(tmp_path / "secret")
    (root / "relative").symlink_to("../secret")
    files = FileSystem(str(root))
    paths = [files.locate(path) for path in ("/absolute", "/relative", "/../secret")] + ["../secret"]

    assert [files.read_text(path) for path in paths] == [None] * 4
    (root / "secret").write_text("inside")
    assert [files.fork().read_text(path) for path in paths] == [None, "inside", "inside", "inside"]


def test_an_overlay_adds_and_hides_files_in_its_own_fork(tmp_path):
    for name in ("old", "kept", "content"):
        (tmp_path / name).write_text(name)
    original = FileSystem()
    files = original.fork()
    tree = Tree(files, Budget(0))

    tree.remove(f"{tmp_path}/old")
    tree.put(f"{tmp_path}/folder/new", OnDisk(f"{tmp_path}/content"))
    files.forget()

    assert files.entries(str(tmp_path)) == {"content": False, "folder": True, "kept": False}
    assert files.read_text(f"{tmp_path}/folder/../folder/new") == "content"
    assert list(original.entries(str(tmp_path))) == sorted(os.listdir(tmp_path)) == ["content", "kept", "old"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_text_is_read_as_editors_save_it(encoding):
    assert decode_text("home = é\r\nb\r".encode(encoding)) == "home = é\nb\n"


def test_a_windows_code_page_is_read():
    assert decode_text("C:\\Users\\José\\src\r\n".encode("cp1252")) == "C:\\Users\\José\\src\n"


def test_a_file_that_is_not_text_is_named(tmp_path):
    (tmp_path / "a.pth").write_bytes(b"\x81\x8d\xff")
    files = FileSystem()
    assert files.read_text(f"{tmp_path}/a.pth") is None
    assert "not text" in files.unreadable[f"{tmp_path}/a.pth"]


def test_a_folder_that_is_often_searched_in_vain_is_listed_once(tmp_path, monkeypatch):
    (tmp_path / "libhere.so").touch()
    files, asked, lstat = FileSystem(), [], os.lstat
    monkeypatch.setattr(os, "lstat", lambda path: asked.append(path) or lstat(path))
    assert not any(files.real(f"{tmp_path}/lib{number}.so") for number in range(500))
    assert files.real(f"{tmp_path}/libhere.so")
    assert len(asked) < 30
