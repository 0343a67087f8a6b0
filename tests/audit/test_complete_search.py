"""A whole scan finds whatever `--import` finds, however many packages contend."""

import itertools
import random

import pytest

from libaudit import GapKind
from tests.support.building import alarms, only
from tests.support.elf_writer import TLS, SharedObject, Symbol, reference

GLOBAL = "import ctypes, os\nctypes.CDLL(os.path.dirname(__file__) + '/{}', ctypes.RTLD_GLOBAL)\n"
IMPORT = "from . import _core\n"
MPI = ["MPI_Init", "PMPI_Init", "MPI_Comm_rank", "PMPI_Comm_rank", "MPI_Finalize", "MPI_Send", "PMPI_Send"]
MPICH, OPEN_MPI = [*MPI, "MPIR_Dup_fn", "MPIR_Err_create_code"], [*MPI, "ompi_mpi_comm_world"]


def library(name, defines=(), **details):
    return SharedObject(
        soname=name, symbols=[Symbol(symbol) for symbol in defines], runpath="$ORIGIN", **details
    )


def add(venv, name, libraries=(), calls=(), source=IMPORT, needs=None, own=()):
    """A package whose module needs its libraries, calls these functions, and defines and calls `own`."""
    package = venv.package(name, source)
    for shipped in libraries:
        package.file(shipped.soname, bytes(shipped))
    symbols = [reference(call) if isinstance(call, str) else call for call in calls]
    symbols += [Symbol(symbol, relocation="plt") for symbol in own]
    needs = [shipped.soname for shipped in libraries] if needs is None else needs
    module = SharedObject(needs=needs, runpath="$ORIGIN", symbols=symbols, module="_core")
    package.file("_core.abi3.so", bytes(module))


def with_tls(name, size):
    return library(name, tls=(size, 8), own_tls="initial-exec")


def test_the_harmful_copy_is_found_among_many(venv):
    for name in "abc":
        add(venv, name, [library("libfoo.so.1", ["base", "old"])], ["old" if name == "a" else "base"])
    add(venv, "d", [library("libfoo.so.1", ["base", "x1", "x2"])], ["base"])
    add(venv, "e", [library("libfoo.so.1", ["base", "old", "x1", "x2", "x3"])], ["base"])
    assert "undefined symbol: old" in venv.run("import d, a").stderr
    assert only(venv.scan(), "load-missing-symbol").imports == ("d", "a")


def test_copies_of_one_mpi_do_not_hide_another(venv):
    for name in "abcdef":
        add(venv, name, [library("libmpi.so.12", MPICH)], ["MPI_Init", "MPI_Comm_rank"])
    add(venv, "z", [library("libmpi.so.40", OPEN_MPI)], ["MPI_Init", "MPI_Comm_rank"])
    report = venv.scan()
    assert only(report, "mpi-mixed").modules == (*"abcdef", "z")
    assert report.gaps == ()


def test_more_builds_than_are_paired_is_a_gap(venv):
    for number in range(13):
        add(venv, f"p{number}", [library("libmpi.so.12", [*MPICH, f"own{number}"])], ["MPI_Init"])
    assert [gap.kind for gap in venv.scan().gaps] == [GapKind.SEARCH]


@pytest.mark.parametrize(("size", "fails"), [(900, True), (300, False)])
def test_many_users_of_one_tls_library_do_not_hide_a_second(venv, size, fails):
    shared = SharedObject(
        "libtls.so", symbols=[Symbol("block", kind=TLS)], tls=(1000, 8), own_tls="initial-exec"
    )
    for number in range(26):
        add(venv, f"p{number}", [shared], [reference("block", "initial-exec", kind=TLS)])
    add(venv, "z", [with_tls("libother.so", size)])
    assert ("static TLS" in venv.run("import p7, z").stderr) == fails
    assert alarms(venv.scan()) == ["error load-static-tls"] * fails


def test_every_package_that_brings_the_cause_is_named_and_the_order_cures_them_all(venv):
    for name in ("old1", "old2", "old3"):
        add(venv, name, [library("libfoo.so.1", ["base"])], ["base"])
    add(venv, "via", source=f"import old2\n{IMPORT}")
    add(venv, "new", [library("libfoo.so.1", ["base", "newer"])], ["newer"])

    finding = only(venv.scan(), "load-missing-symbol")

    assert set(finding.packages) >= {"old1", "old2", "old3", "new"}
    assert any("old2" in detail and "old3" in detail for detail in finding.details)
    order, *others = finding.remedies
    assert order.checked
    assert order.summary.startswith("import new before old1, old2")
    assert venv.run(f"import {', '.join(order.experiment.imports)}").returncode == 0
    assert [remedy.checked for remedy in others if remedy.summary.startswith("remove")] == [False]


def test_no_order_is_checked_when_each_breaks_the_other(venv):
    add(venv, "a", [library("libfoo.so.1", ["base", "left"])], ["left"])
    add(venv, "b", [library("libfoo.so.1", ["base", "right"])], ["right"])
    add(venv, "c", [library("libfoo.so.1", ["base"])], ["base"])
    assert all(venv.run(f"import {order}").returncode for order in ("a, b", "b, a"))
    assert [remedy for remedy in only(venv.scan(), "load-missing-symbol").remedies if remedy.checked] == []


def add_random_package(venv, name, chance, earlier):
    libraries, calls, own, source = [], [], [], IMPORT
    for soname in chance.sample(["libfoo.so.1", "libbar.so.1"], chance.randint(0, 2)):
        versions = [f"V{number}" for number in range(chance.randint(1, 2))] if soname == "libbar.so.1" else []
        offered = [
            Symbol(f"{soname[3:6]}{number}", version=versions[number % len(versions)] if versions else None)
            for number in chance.sample(range(4), chance.randint(2, 4))
        ]
        libraries.append(SharedObject(soname, symbols=offered, versions=versions, runpath="$ORIGIN"))
        used = chance.choice(offered)
        calls.append(reference(used.name, version=used.version, library=soname if versions else None))
    needs = [shipped.soname for shipped in libraries]
    if libraries and chance.random() < 0.2:  # it counts on what its library needs
        libraries[0].needs.append("libdeep.so.1")
        libraries.append(library("libdeep.so.1", ["deep"]))
        calls.append("deep")
    extras = []
    if chance.random() < 0.35:
        extras.append(with_tls(f"libtls{chance.randrange(3)}{name}.so", chance.choice([200, 700, 1100])))
    if chance.random() < 0.25:
        extras.append(chance.choice([library("libmpi.so.12", MPICH), library("libmpi.so.40", OPEN_MPI)]))
        calls += ["MPI_Init", "MPI_Comm_rank"]
    if chance.random() < 0.25:
        libraries.append(library(f"libglobal{name}.so", chance.sample(["H5Fopen", "SSL_new", "plain"], 2)))
        source = GLOBAL.format(f"libglobal{name}.so") + source
    if chance.random() < 0.3:
        own.append(chance.choice(["H5Fopen", "SSL_new", "plain"]))
    if earlier and chance.random() < 0.15:
        source = f"import {chance.choice(earlier)}\n{source}"
    add(venv, name, libraries + extras, calls, source, needs + [extra.soname for extra in extras], own)


def causes(report):
    """With the worst severity first. A capture's fingerprint is that of one of its victims."""
    return {
        (f.rule, f.libraries[0].distribution if f.rule == "symbol-interposed" else f.fingerprint): f
        for f in reversed(report.findings)
        if f.severity != "note"
    }


@pytest.mark.parametrize("seed", [0, 1, 14, 17])
def test_a_whole_scan_finds_what_any_import_or_pair_does(venv, seed):
    chance, names = random.Random(seed), [f"p{number}" for number in range(7)]
    for number, name in enumerate(names):
        add_random_package(venv, name, chance, names[:number])

    whole, seen = causes(venv.scan()), 0
    fail_alone = {f.imports[0] for f in whole.values() if f.severity == "error" and len(f.imports) == 1}

    for imports in [*zip(names), *itertools.permutations(names, 2)]:
        for cause, finding in causes(venv.scan(*imports)).items():
            if len(finding.imports) > 1 and finding.imports[-1] in fail_alone:
                continue  # a further way to fail, for an import that is reported as failing by itself
            assert cause in whole, (imports, finding.message)
            assert whole[cause].severity.rank >= finding.severity.rank, (imports, finding.message)
            seen += 1
    assert seen
