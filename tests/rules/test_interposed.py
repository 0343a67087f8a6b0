"""Captures that count, those that do not, and how they are grouped."""

import pytest

from libaudit.runtimes import cxx
from tests.support.building import alarms, compile_library, only
from tests.support.elf_writer import SharedObject, Symbol, reference
from tests.support.tools import require_system_libraries

GLOBAL = "import ctypes, os\nctypes.CDLL(os.path.dirname(__file__) + '/{}', ctypes.RTLD_GLOBAL)\n"
ADD_OPTION, CONTEXT = "_ZN4llvm2cl6Option11addArgumentEv", "_ZN4llvm11LLVMContextC1Ev"


def eager(venv, *symbols):
    package = venv.package("eager", "".join(GLOBAL.format(f"lib{symbol}.so") for symbol in symbols))
    for symbol in symbols:
        defines = ["VALUE=7", f"answer={symbol}", "NEWER", f"newer_answer={CONTEXT}"]
        package.library(f"lib{symbol}.so", defines=defines)


def victim(venv, name, symbol, *defines):
    venv.package(name).extension("caller.c", "provider.c", defines=[f"answer={symbol}", *defines])


@pytest.mark.parametrize(
    ("symbol", "counts"),
    [
        *((name, False) for name in ("_ZNSt11logic_errorC1EPKc", "__udivmodti4", "__fixdfti", "XauReadAuth")),
        ("ffi_type_double", False),
        *((name, True) for name in ("_ZN4shop5priceEv", "__shop_printf", "__sha2", "Xauction")),
    ],
)
def test_what_works_alike_in_every_copy_is_nobodys_own(venv, symbol, counts):
    if symbol in ("__udivmodti4", "__fixdfti"):
        require_system_libraries()  # conda's Python starts with libgcc_s, which has them
    eager(venv, symbol)
    victim(venv, "victim", symbol)
    assert venv.run("import eager, victim; print(victim.call())").stdout == "7\n"
    assert alarms(venv.scan()) == ["warning symbol-interposed"] * counts


@pytest.mark.parametrize(
    "symbol",
    [
        "_ZGTtNSt11logic_errorD1Ev",
        "_ZSt24__throw_out_of_range_fmtPKcz",
        "_ZNKSs4findEcm",
        "_ZThn16_NSdD1Ev",
        "_Znwm",
    ],
)
def test_standard_names(symbol):
    assert cxx.is_standard(symbol)
    assert not cxx.is_standard("_ZN4shop5priceESt6vectorIiSaIiEE")


def test_one_package_that_goes_global_is_one_finding_with_the_worst_capture_first(venv):
    eager(venv, "checksum", "H5Fopen")
    for name, symbol in (("a", "checksum"), ("b", "H5Fopen"), ("c", "checksum")):
        victim(venv, name, symbol)

    finding = only(venv.scan(), "symbol-interposed")

    assert "b's HDF5 calls" in finding.message
    assert finding.modules == ("a", "b", "c")
    assert finding.fingerprint == only(venv.scan("eager", "b"), "symbol-interposed").fingerprint
    assert (finding.remedies[0].summary, finding.remedies[0].checked) == (
        "import b, a and c before eager",
        True,
    )
    assert venv.run("import b, a, c, eager; print(a.call(), b.call(), c.call())").stdout == "1 1 1\n"


@pytest.mark.parametrize("has_core", [True, False])
def test_a_second_llvm_core_is_an_error_and_stands_alone(venv, has_core):
    eager(venv, ADD_OPTION, "checksum")
    victim(venv, "compiler", ADD_OPTION, *(["NEWER", f"newer_answer={CONTEXT}"] if has_core else []))
    victim(venv, "packer", "checksum")
    assert alarms(venv.scan()) == ["error symbol-interposed"] * has_core + ["warning symbol-interposed"]
    assert alarms(venv.scan("compiler", "eager")) == []


@pytest.mark.parametrize("exported", [True, False])
def test_a_librarys_own_calls_captured_by_its_first_loader(venv, tmp_path, exported):
    shared = compile_library(tmp_path / "system/libsteps.so.1", "self_calls.c", defines=["VALUE=1"])
    flags = [] if exported else ["-Wl,--version-script", tmp_path / "hide.map"]
    (tmp_path / "hide.map").write_text("{ global: PyInit*; local: *; };")
    options = {"links": [shared], "runpath": shared.parent}
    venv.package("bundler").extension("caller.c", "self_calls.c", defines=["VALUE=2"], flags=flags, **options)
    venv.package("user").extension("caller.c", **options)
    assert venv.run("import bundler, user; print(user.call())").stdout == ("222\n" if exported else "111\n")
    assert venv.run("import user, bundler; print(user.call())").stdout == "111\n"

    report = venv.scan()

    assert alarms(report) == ["warning symbol-interposed"] * exported
    checked = [remedy.summary for finding in report.findings for remedy in finding.remedies if remedy.checked]
    assert checked == ["import user before bundler"] * exported
    assert alarms(venv.scan("bundler")) == []


@pytest.mark.parametrize("is_relinked", [False, True])
def test_own_calls_captured_by_another_build_of_the_library(venv, tmp_path, is_relinked):
    folder, flags = tmp_path / "system", ["-Wl,-Bsymbolic-functions"] * is_relinked
    other = compile_library(
        folder / "libsteps.so.1", "self_calls.c", defines=["VALUE=2", "answer=its_answer"]
    )
    own = compile_library(folder / "libsteps-0123abcd.so.1", "self_calls.c", defines=["VALUE=1"], flags=flags)
    venv.package("base", "").file(own.name, own.read_bytes())
    search = f"{venv.site / 'base'}:{folder}"
    venv.package("bundler").extension("caller.c", links=[other, own], runpath=search)
    venv.package("user").extension("caller.c", links=[own], runpath=search)
    real = venv.run("import bundler, user; print(user.call())").stdout
    assert real == ("111\n" if is_relinked else "222\n")

    report = venv.scan("bundler", "user")

    assert alarms(report) == ["warning symbol-interposed"] * (not is_relinked)
    assert is_relinked or "-Bsymbolic-functions" in only(report, "symbol-interposed").remedies[-1].summary


@pytest.mark.parametrize("unique", [True, False])
def test_two_copies_that_share_a_registry(venv, unique):
    for name, soname in (("one", "libshop.so.18"), ("two", "libshop.so.19")):
        package, flags = venv.package(name), [] if unique else ["-fno-gnu-unique"]
        library = package.library(soname, "cxx_registry.cpp", defines=["TABLE=registry"], flags=flags)
        package.extension("caller.c", links=[library])
    assert venv.run("import one, two; print(one.call(), two.call())").stdout == f"1 {not unique:d}\n"
    report = venv.scan()
    assert alarms(report) == ["warning symbol-interposed"] * unique
    assert all("libshop.so.18" in f.message and "libshop.so.19" in f.message for f in report.findings)


@pytest.mark.parametrize(
    ("requires", "function", "counts"),
    [(["base"], "own", False), ([], "own", True), (["base"], "answer", True)],
)
def test_a_package_is_meant_to_share_a_registry_with_its_requirement(venv, requires, function, counts):
    base = venv.package("base")
    base.extension(
        "caller.c", links=[base.library("libshop.so.18", "cxx_registry.cpp", defines=["TABLE=registry"])]
    )
    addon = venv.package("addon", "import base\nfrom . import _core\n", requires=requires)
    addon.extension("cxx_registry.cpp", defines=["TABLE=registry", f"answer={function}"])
    assert venv.run("import addon").returncode == 0
    assert alarms(venv.scan()) == ["warning symbol-interposed"] * counts


@pytest.mark.parametrize(("others", "counts"), [(400, False), (4, True)])
def test_a_few_borrowed_routines_are_no_copy(venv, others, counts):
    def exporting(prefix, **details):
        common = [Symbol(name, relocation="plt") for name in ("csyr_", "csymv_", "zsyr_")]
        own = [Symbol(f"{prefix}{number}") for number in range(others)]
        return bytes(SharedObject(symbols=common + own, **details))

    shared = venv.package("base", "").file("liblinear.so.3", exporting("d", soname="liblinear.so.3"))
    linked = {"needs": [shared.name], "runpath": str(shared.parent), "module": "_core"}
    venv.package("bundler", "from . import _core\n").file("_core.abi3.so", exporting("p", **linked))
    user = SharedObject(symbols=[reference("d0")], **linked)
    venv.package("user", "from . import _core\n").file("_core.abi3.so", bytes(user))
    assert alarms(venv.scan("bundler", "user")) == ["warning symbol-interposed"] * counts


def test_a_library_and_its_user_are_meant_to_share_a_registry(venv):
    base = venv.package("base")
    library = base.library("libshop.so.18", "cxx_registry.cpp", defines=["TABLE=registry"])
    base.extension("caller.c", links=[library])
    venv.package("addon", "import base\nfrom . import _core\n").extension(
        "cxx_registry.cpp", defines=["TABLE=registry", "answer=other_answer"], links=[library]
    )
    assert venv.run("import addon").returncode == 0
    assert alarms(venv.scan()) == []


@pytest.mark.parametrize(
    ("release", "differs"),
    [("1.2.13", False), ("1.2.11", False), ("1.3.1", False), ("1.2.3", True), ("1.3.2", True)],
)
def test_a_static_zlib_of_the_same_layout_does_no_harm(venv, release, differs):
    def zlib(stated, **details):
        own = [Symbol(name, relocation="plt") for name in ("crc32", "adler32", "deflateReset")]
        own.append(Symbol("inflate"))
        return bytes(SharedObject(symbols=own, texts=[f" inflate {stated} Copyright"], **details))

    shared = venv.package("base", "").file("libzed.so.1", zlib("1.2.13", soname="libzed.so.1"))
    linked = {"needs": [shared.name], "runpath": str(shared.parent), "module": "_core"}
    venv.package("bundler", "from . import _core\n").file("_core.abi3.so", zlib(release, **linked))
    user = SharedObject(symbols=[reference("crc32")], **linked)
    venv.package("user", "from . import _core\n").file("_core.abi3.so", bytes(user))
    assert alarms(venv.scan("bundler", "user")) == ["warning symbol-interposed"] * differs


@pytest.mark.parametrize(
    ("release", "calls", "breaks"),
    [
        ("1.2.3", ["inflate"], False),
        ("1.2.3", ["inflate", "inflateReset2"], True),
        ("1.2.11", ["inflate", "inflateReset2"], False),
    ],
)
def test_a_global_zlib_harms_only_streams_that_also_reach_an_unlike_one(venv, release, calls, breaks):
    def zlib(soname, stated, *names):
        texts = [f" inflate {stated} Copyright"]
        return bytes(SharedObject(symbols=list(map(Symbol, names)), texts=texts, soname=soname))

    venv.package("eager", GLOBAL.format("libold.so")).file("libold.so", zlib("libold.so", release, "inflate"))
    user = venv.package("user", "from . import _core\n")
    user.file("libnew.so", zlib("libnew.so", "1.3.1", "inflate", "inflateReset2"))
    linked = {"needs": ["libnew.so"], "runpath": "$ORIGIN", "module": "_core"}
    user.file("_core.abi3.so", bytes(SharedObject(symbols=list(map(reference, calls)), **linked)))
    assert only(venv.scan("eager", "user"), "symbol-interposed").severity == ("warning" if breaks else "note")


@pytest.mark.parametrize("links", [True, False])
def test_a_library_shares_its_common_blocks_with_its_users(venv, links):
    base = venv.package("base")
    library = base.library("libbase.so", "common_block.c", defines=["DEFINES=answer"])
    base.extension("caller.c", links=[library])
    user = venv.package("eager", GLOBAL.format("libuser.so") + "ctypes.CDLL(None).count()\n")
    options = {"links": [library], "runpath": base.folder} if links else {}
    user.library("libuser.so", "common_block.c", defines=["DEFINES=count"], **options)
    assert venv.run("import eager, base; print(base.call())").stdout == "2\n"
    assert alarms(venv.scan("eager", "base")) == ["warning symbol-interposed"] * (not links)


@pytest.mark.parametrize("is_blas", [True, False])
def test_two_whole_blas_libraries_call_for_one_of_them(venv, tmp_path, is_blas):
    marks = ("openblas_get_config", "MKL_Get_Version") if is_blas else ("one_mark", "other_mark")
    one, other = ([f"-Wl,--defsym={mark}=answer"] for mark in marks)
    shared = compile_library(tmp_path / "lib/libsteps.so.1", "self_calls.c", defines=["VALUE=1"], flags=one)
    first = venv.package("first")
    own = first.library("libfast.so", "self_calls.c", defines=["VALUE=2"], flags=other)
    first.extension("caller.c", links=[own, shared], runpath=f"$ORIGIN:{shared.parent}")
    venv.package("user").extension("caller.c", links=[shared], runpath=shared.parent)
    assert venv.run("import first, user; print(user.call())").stdout == "222\n"
    advice = only(venv.scan("first", "user"), "symbol-interposed").remedies[-1].summary
    assert advice.startswith("install builds that use only one of" if is_blas else "link ")


@pytest.mark.parametrize(
    ("layer", "counts"),
    [
        ("libmkl_intel_lp64.so.2", False),
        ("libmkl_intel_ilp64.so.2", True),
        ("old/libmkl_intel_lp64.so.1", True),
    ],
)
def test_mkls_dispatcher_would_pass_the_calls_to_its_own_layer_anyway(venv, layer, counts):
    mkl = venv.package("mkl", GLOBAL.format(layer))
    mkl.library(layer, defines=["VALUE=7"])
    dispatcher = mkl.library("libmkl_rt.so.2")
    venv.package("user").extension("caller.c", links=[dispatcher], runpath=dispatcher.parent)
    assert venv.run("import mkl, user; print(user.call())").stdout == "7\n"
    assert alarms(venv.scan("mkl", "user")) == ["warning symbol-interposed"] * counts
