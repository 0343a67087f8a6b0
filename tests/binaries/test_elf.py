import sys

import pytest
from elftools.elf.elffile import ELFFile

from libaudit.binaries.contents import texts_present
from libaudit.binaries.store import BinaryStore
from libaudit.files.system import FileSystem
from tests.support.building import compile_library
from tests.support.runtimes import libgomp, libstdcxx
from tests.support.tools import tool

CROSS_TARGETS = {"i686-linux-gnu": "i686", "aarch64-linux-gnu": "aarch64", "powerpc64-linux-gnu": "ppc64"}


def read(path):
    return BinaryStore(FileSystem()).examine(str(path))


def assert_same_as_pyelftools(path):
    ours = read(path)
    with open(path, "rb") as file:
        elf = ELFFile(file)
        tags = list(elf.get_section_by_name(".dynamic").iter_tags())
        symbols = list(elf.get_section_by_name(".dynsym").iter_symbols())
        relocated = {
            symbols[relocation["r_info_sym"]].name
            for section in elf.iter_sections()
            if section["sh_type"] in ("SHT_RELA", "SHT_REL")
            for relocation in section.iter_relocations()
        }
        needs = elf.get_section_by_name(".gnu.version_r")
        versions = (
            {(need.name, aux.name) for need, auxes in needs.iter_versions() for aux in auxes}
            if needs
            else set()
        )
        segments = [
            (s["p_offset"], s["p_vaddr"], s["p_filesz"], s["p_memsz"], s["p_align"])
            for s in elf.iter_segments()
        ]
        sections = {
            s.name: (s["sh_offset"], s["sh_size"])
            for s in elf.iter_sections()
            if s["sh_type"] != "SHT_NOBITS"
        }
    assert ours.sections == sections
    visible = [symbol for symbol in symbols if symbol["st_info"]["bind"] != "STB_LOCAL"]
    assert ours.symbols.defined == {s.name for s in visible if s["st_shndx"] != "SHN_UNDEF"}
    assert ours.symbols.undefined == {s.name for s in visible if s["st_shndx"] == "SHN_UNDEF"} & relocated
    assert [need.name for need in ours.needs] == [tag.needed for tag in tags if tag["d_tag"] == "DT_NEEDED"]
    assert ours.soname == next((tag.soname for tag in tags if tag["d_tag"] == "DT_SONAME"), None)
    assert {(need.library, need.version) for need in ours.version_needs} == versions
    assert [tuple(segment)[2:] for segment in ours.segments] == segments


@pytest.mark.parametrize("library", [libstdcxx, libgomp, lambda: sys.executable])
def test_real_files_decode_as_in_pyelftools(library):
    assert_same_as_pyelftools(library())


@pytest.mark.parametrize("style", ["sysv", "gnu"])
@pytest.mark.parametrize("target", CROSS_TARGETS)
def test_other_classes_and_byte_orders_decode_as_in_pyelftools(tmp_path, target, style):
    flags = [f"--target={target}", "-nostdlib", f"-fuse-ld={tool('ld.lld')}", f"-Wl,--hash-style={style}"]
    path = compile_library(tmp_path / "libcross.so", "caller.c", compiler="clang", flags=flags)
    assert_same_as_pyelftools(path)
    assert (read(path).platform.machine, read(path).symbols.undefined) == (CROSS_TARGETS[target], {"answer"})


def test_a_file_without_sections_reads_the_same(tmp_path):
    whole = compile_library(tmp_path / "libwhole.so", "caller.c", runpath="$ORIGIN")
    data = whole.read_bytes()
    bare = tmp_path / "libbare.so"
    bare.write_bytes(data[:40] + bytes(8) + data[48:60] + bytes(4) + data[64:])
    assert (read(bare).symbols.references, read(bare).runpath, read(bare).sections) == (
        read(whole).symbols.references,
        "$ORIGIN",
        {},
    )


@pytest.mark.parametrize("layout", ["separate-code", "noseparate-code"])
def test_text_is_searched_for_in_the_constants_and_not_in_the_code(tmp_path, layout):
    flags = [f"-Wl,-z,{layout}"]
    path = tmp_path / "libmarks.so"
    binary = read(
        compile_library(path, "libxml2_marks.c", "provider.c", defines=['RELEASE="21207"'], flags=flags)
    )

    def is_searched(section):
        offset, size = binary.sections[section]
        return any(start <= offset and offset + size <= start + more for start, more in binary.text_ranges())

    assert texts_present(binary, "21207", "version mismatch", "absent") == {"21207", "version mismatch"}
    assert list(filter(is_searched, (".text", ".rodata", ".eh_frame", ".data"))) == [".rodata", ".data"]


def test_a_library_that_exports_nothing_still_has_its_references(tmp_path):  # G59
    script = tmp_path / "none.map"
    script.write_text("{ local: *; };")
    path = compile_library(tmp_path / "libshy.so", "caller.c", flags=[f"-Wl,--version-script={script}"])
    assert "answer" in read(path).symbols.undefined
    assert read(path).symbols.defined == set()
