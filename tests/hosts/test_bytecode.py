"""The imports that are read from bytecode, for every Python that this machine has."""

import glob
import marshal
import os
import random
import subprocess
import sys

import pytest

from libaudit.hosts.python.frozen import bytecode
from libaudit.hosts.python.frozen.outlines import outline
from libaudit.hosts.python.frozen.unmarshal import unmarshal
from tests.support.tools import other_pythons

SOURCE = (
    "".join(f"name{n} = {n}.5, {n}j, 2**70 + {n}, x[1:{n}], x in {{1, 2}}\n" for n in range(300))
    + """\
import a
from . import b, not_a_module
from ..up import c
try:
    import guarded
except ImportError:
    import fallback
if x:
    import perhaps
for x in y:
    import looped
import after
def used():
    import inner
def unused():
    import never
used()
if __name__ == "__main__":
    import main
"""
)
PRESENT = {
    "a",
    "p.q.b",
    "p.up.c",
    "guarded",
    "fallback",
    "perhaps",
    "looped",
    "after",
    "inner",
    "never",
    "main",
}
PYTHONS = [
    sys.executable,
    *glob.glob(os.path.expanduser("~/.pyenv/versions/3.*/bin/python")),
    *other_pythons(),
]


@pytest.mark.parametrize("python", PYTHONS)
def test_sure_imports_are_told_from_the_rest(python):
    dump = "bytes(sys.version_info[:2]) + marshal.dumps(compile(sys.argv[1], '', 'exec'))"
    program = f"import marshal, sys; sys.stdout.buffer.write({dump})"
    data = subprocess.run([python, "-S", "-c", program, SOURCE], capture_output=True, check=True).stdout
    version = data[0], data[1]
    assert bytecode.is_known(version) == (version >= (3, 8))
    for is_main in (False, True) if version >= (3, 8) else ():
        lines = outline(unmarshal(data[2:], version), version, "p.q", PRESENT, is_main).splitlines()
        sure = [line.split()[-1] for line in lines if line.startswith("import")]
        assert sure == ["a", "p.q.b", "p.up.c", "after", *(["main"] if is_main else [])]
        assert {line.split()[-1] for line in lines} - {"pass"} == PRESENT - {"never"}
        assert ("try: import guarded" in lines, "try: import perhaps" in lines) == (is_main, False)


def test_damaged_bytecode_is_refused_or_read():
    data, version = (
        marshal.dumps(compile(SOURCE[SOURCE.index("import a") :], "", "exec")),
        sys.version_info[:2],
    )
    chance, refused = random.Random(1), 0
    for _ in range(500):
        damaged = bytearray(data)
        damaged[chance.randrange(1, len(data))] = chance.randrange(256)
        try:
            compile(outline(unmarshal(bytes(damaged), version), version, "p.q", PRESENT), "", "exec")
        except ValueError:
            refused += 1
    assert 0 < refused < 500
