"""Mutated archives end in a report or a LibauditError. LIBAUDIT_FUZZ_ARCHIVES sets how many are tried."""

import gzip
import json
import os
import random
import tarfile
import zipfile
from collections import Counter

import libaudit
from tests.support.building import alarms, compile_library
from tests.support.mutating import flipped, with_odd_value
from tests.support.packing import (
    FIFO,
    FOLDER,
    docker_members,
    hard_link,
    oci_members,
    pack_wheel,
    symlink,
    tar_of,
)

COUNT = int(os.environ.get("LIBAUDIT_FUZZ_ARCHIVES", "400"))
NAMES = [
    "app",
    "a",
    "b",
    "..",
    ".",
    "",
    ".wh.a",
    ".wh.",
    ".wh..wh..opq",
    "bin",
    "python3",
    "lib",
    "\udcff x[",
]
NAMES += ["pyvenv.cfg", "conda-meta", "a-1.0.dist-info", "a-1.0.data", "data", "RECORD", "libx.so", "etc"]


def with_bad_header(random, data):
    """The checksum is fixed, so that the field is really read."""
    at = random.choice([at for at in range(0, len(data), 512) if data[at + 257 : at + 262] == b"ustar"])
    header = bytearray(data[at : at + 512])
    start, values = random.choice(
        [(156, b"0 1 2 5 7 x g L K S Z".split()), (124, [b"7" * 11, b"\xff" * 12, b"-1", b"0" * 11])]
    )
    value = random.choice(values)
    header[start : start + len(value)] = value
    header[148:156] = b"%06o\0 " % tarfile.calc_chksums(header)[0]
    return data[:at] + header + data[at + 512 :]


def odd_name(random):
    return "/".join(random.choices(NAMES, k=random.randint(1, 4)))


def odd_layer(random):
    kinds = [lambda: "text", lambda: FOLDER, lambda: FIFO, lambda: symlink(odd_name(random))] * 3
    kinds.append(lambda: hard_link(odd_name(random)))
    return tar_of({odd_name(random): random.choice(kinds)() for _ in range(random.randint(1, 6))})


def mutated_image(random, layer):
    """The archive, and whether only its bytes were changed."""
    how = random.randrange(6)
    layers = [layer]
    if how == 0:
        layers = [random.choice([flipped, with_bad_header])(random, layer)]
    elif how == 1:
        layers += [odd_layer(random), odd_layer(random)]
    settings = {"Env": ["PATH=/bin", "VIRTUAL_ENV=/app"], "Cmd": ["a"], "User": "a", "WorkingDir": "/app"}
    members = random.choice([docker_members({"a:1": (layers, settings)}), oci_members(layers, **settings)])
    if how in (2, 3):
        name = random.choice([name for name in members if name.endswith(".json")])
        members[name] = json.dumps(with_odd_value(random, json.loads(members[name])))
    data = tar_of(members)
    if how == 4:
        return flipped(random, gzip.compress(data, 1, mtime=0)), True
    return (random.choice([flipped, with_bad_header])(random, data) if how == 5 else data), False


def test_mutated_archives(tmp_path, library):
    core = compile_library(
        tmp_path / "core.so",
        "extension.c",
        "caller.c",
        links=[library],
        defines=["MODULE=_core"],
        flags=["-s"],
    )
    files = {"a/__init__.py": "from . import _core\n", "a/_core.abi3.so": core.read_bytes()}
    layer = tar_of({f"app/{name}": data for name, data in files.items()} | {"app/a-1.0.dist-info/RECORD": ""})
    outcomes = Counter()
    for seed in range(COUNT):
        chance = random.Random(seed)
        if seed % 3:
            path = tmp_path / "image.tar"
            data, only_bytes = mutated_image(chance, layer)
            path.write_bytes(data)
        elif only_bytes := chance.random() < 0.7:
            method = chance.choice([zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
            path = pack_wheel(tmp_path, "a", files, method=method)
            path.write_bytes(flipped(chance, path.read_bytes()))
        else:
            names = (odd_name(chance).replace("\udcff", "é") or "c" for _ in range(3))
            path = pack_wheel(tmp_path, "a", files | dict.fromkeys(names, "text"))
        try:
            report = libaudit.scan(path)
        except libaudit.LibauditError:
            outcomes["refused"] += 1
        except Exception as error:
            raise AssertionError(f"seed {seed}") from error
        else:
            outcomes["audited"] += 1
            # Where checksums cover the content, damage that gets through has changed nothing.
            assert not only_bytes or [alarm.split()[1] for alarm in alarms(report)] == [
                "load-missing-library"
            ], seed
    print(dict(outcomes))
    assert min(outcomes["refused"], outcomes["audited"]) > COUNT // 10
