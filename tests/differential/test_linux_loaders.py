"""A sample of the long runs that docs/loaders.md describes."""

from collections import Counter

import pytest

from tests.differential.in_host import Aarch64Oracle, MuslOracle
from tests.differential.in_python import PythonOracle

EVERYWHERE = {
    *("outcome: loads", "outcome: missing library", "outcome: missing symbol", "outcome: bad file"),
    *("outcome: static TLS", "load after a failure", "mode: promotion"),
    *("found: RPATH", "found: RUNPATH", "found: LD_LIBRARY_PATH", "found: preload", "file: cycle"),
    *("file: same file by another name", "binding: own definition overridden"),
}
OF_GLIBC = {"outcome: missing version", "binding: hidden version", "binding: unique symbol of another file"}


@pytest.mark.parametrize(
    ("oracle", "count", "features"),
    [
        pytest.param(PythonOracle, 100, EVERYWHERE | OF_GLIBC, id="glibc"),
        pytest.param(MuslOracle, 150, EVERYWHERE | {"outcome: wrong machine"}, id="musl"),
        pytest.param(Aarch64Oracle, 60, EVERYWHERE | OF_GLIBC, id="aarch64"),
    ],
)
def test_random_environments_load_as_simulated(tmp_path, oracle, count, features):
    met = sum(map(oracle(tmp_path).check, range(count)), Counter())
    assert features <= set(met)


@pytest.mark.parametrize("seed", [10396, 11320], ids=["a folder at start-up", "wrong machine, then class"])
def test_rare_environments_load_as_simulated(tmp_path, seed):
    assert {"outcome: bad file", "outcome: wrong class"} & set(PythonOracle(tmp_path).check(seed))


@pytest.mark.parametrize("seed", [20980, 21192])
def test_a_filter_that_names_one_of_two_files_with_one_soname(tmp_path, seed):
    assert PythonOracle(tmp_path).check(seed)["outcome: loads"]
