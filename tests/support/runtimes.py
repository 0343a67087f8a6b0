"""The machine's real runtimes, and version scripts for libraries that stand in for others."""

from tests.support.building import compile_library
from tests.support.tools import system_file, system_library


def libgomp():
    return system_library("libgomp.so.1", "libgomp1")


def libomp():
    return system_file("/usr/lib/llvm-*/lib/libomp.so.5", "libomp-dev")


def libstdcxx():
    return system_library("libstdc++.so.6", "libstdc++6")


def versioned(folder, **nodes):
    """Linker flags that put symbols under version nodes. `__` in a node's name stands for a dot."""
    script = folder / f"{'-'.join(nodes)}.map"
    script.write_text(
        "".join(
            f"{node.replace('__', '.')} {{ {''.join(f'{n};' for n in names.split())} }};\n"
            for node, names in nodes.items()
        )
    )
    return [f"-Wl,--version-script={script}"]


def openmp_package(venv, name, runtime, file_name, source="openmp_sum.c", compiler="gcc", **options):
    """A package with a private, renamed copy of an OpenMP runtime, as wheels have."""
    package = venv.package(name, **options)
    copy = package.copy(runtime, file_name)
    flags = ["-Xclang", "-fopenmp"] if compiler == "clang" else ["-fopenmp", "-Wl,--as-needed"]
    package.extension(source, links=[copy], flags=flags, compiler=compiler)
    return package


def cuda_library(path, *symbols):
    defines = [f"{slot}={name}" for slot, name in zip(("FIRST", "SECOND"), symbols, strict=False)]
    path.parent.mkdir(parents=True, exist_ok=True)
    node = {path.name.replace(".", "__"): " ".join(symbols)}
    flags = [] if "nccl" in path.name else versioned(path.parent, **node)
    return compile_library(path, "exports.c", defines=defines, flags=flags)
