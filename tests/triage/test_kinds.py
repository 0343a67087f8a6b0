"""Each kind of log, written after the forms in public reports, with model-labelled verdicts."""

# ruff: noqa: E501
import io
import json

import pytest

from libaudit.triage.facts import read_facts
from libaudit.triage.verdict import triage

SITE = "/opt/v/lib/python3.12/site-packages"
WIN = r"D:\v\Lib\site-packages"
SIGNAL = "[n1:77] *** Process received signal ***\n[n1:77] Signal: Segmentation fault (11)\n"
HEAP = f"*** Error in `python': free(): invalid pointer: 0x01 ***\n{SITE}/mxnet/libmxnet.so(+0x1f)[0x7f01]\n"


def maps(*paths):
    return "".join(f"7f00-7f10 r-xp 00000000 fd:01 42      {path}\n" for path in paths)


def frames(*paths):
    return "".join(f"[n1:77] [ {n}] {path}(+0x2a)[0x7f2a]\n" for n, path in enumerate(paths))


def undefined(symbol):
    return f"ImportError: {SITE}/a/_c.so: undefined symbol: {symbol}"


def dlopen(reason):
    return f"ImportError: dlopen({SITE}/a/_c.so, 0x0002): {reason}"


CONFLICTS = [
    ("cxx-runtime-too-old", "/lib64/libstdc++.so.6: version `CXXABI_1.3.9' not found (required by /a/b.so)"),
    ("cxx-runtime-too-old", "a.so: symbol _ZTVx version GLIBCXX_3.4.21 not defined in file libstdc++.so.6 with"),
    ("cxx-runtime-too-old", undefined("_ZTTNSt7__cxx1119basic_ostringstreamIcSt11char_traitsIcESaIcEEE")),
    ("load-missing-symbol", undefined("_ZN3foo4nameB5cxx11Ev")),
    ("cxx-abi-mismatch", undefined("_ZN3c104nameB5cxx11Ev")),
    ("cxx-abi-mismatch", "g++ -D_GLIBCXX_USE_CXX11_ABI=0 foo.cpp\n" + undefined("_ZN3foo4nameB5cxx11Ev")),
    ("cxx-abi-mismatch", undefined("_ZN3foo4openERKSs")),
    ("load-missing-symbol", undefined("_ZN3foo10SslSessionEv")),
    ("load-missing-symbol", "Error relocating /a/_c.so: __strftime_l: symbol not found"),
    ("load-missing-symbol", dlopen("Symbol not found: (_preadv)\n  Referenced from: '/a/_c.so'")),
    ("load-missing-symbol", dlopen("symbol not found in flat namespace '_ffi_prep_closure'")),
    ("load-missing-symbol", "DLL load failed while importing _c: The specified procedure could not be found."),
    ("load-missing-symbol", "ImportError: DLL load failed while importing QtCore: 找不到指定的程序。"),
    ("load-missing-symbol", f'OSError: [WinError 127] x. Error loading "{WIN}\\nvidia\\a.dll" or one of its'),
    ("load-missing-version", "/lib64/libm.so.6: version `GLIBC_2.29' not found (required by /a/b.so)"),
    ("load-missing-version", dlopen("Library not loaded: /a.dylib\nReason: Incompatible library version: b requires version 2")),
    ("load-missing-library", "ImportError: libGL.so.1: cannot open shared object file: No such file or directory"),
    ("load-missing-library", "OSError: libcudart.so.11.0: cannot open shared object file: No such file"),
    ("load-missing-library", "ImportError: Error loading shared library libgomp.so.1: No such file or directory"),
    ("load-missing-library", dlopen("Library not loaded: @rpath/libomp.dylib\nReason: tried: '/a' (no such file)")),
    ("load-missing-library", "ImportError: DLL load failed while importing _c: Le module spécifié est introuvable."),
    ("load-missing-library", f"Could not find module '{WIN}\\a\\b.dll' (or one of its dependencies). Try"),
    ("load-wrong-platform", f"ImportError: {SITE}/a/_c.abi3.so: cannot open shared object file: No such file"),
    ("load-wrong-platform", "ImportError: libc.musl-aarch64.so.1: cannot open shared object file: No such"),
    ("load-wrong-platform", dlopen("tried: '/a/_c.so' (mach-o file, but is an incompatible architecture (have")),
    ("load-wrong-platform", "ImportError: DLL load failed: %1 is not a valid Win32 application."),
    ("load-wrong-platform", "OSError: /a/libb.so: wrong ELF class: ELFCLASS32"),
    ("load-static-tls", "ImportError: dlopen: cannot load any more object with static TLS"),
    ("load-exec-stack", "ImportError: libb.so.4: cannot enable executable stack as shared object requires"),
    ("library-release-mismatch", "Warning! ***HDF5 library version mismatched error***\nAborted"),
    ("openmp-duplicate", "OMP: Error #15: Initializing libomp.dylib, but found libiomp5.dylib already initialized."
     "\nyou can set the environment variable KMP_DUPLICATE_LIB_OK=TRUE to allow the program\nAbort trap: 6"),
    ("openmp-settings", "MKL_THREADING_LAYER=INTEL is incompatible with libgomp-a34b3233.so.1 library."),
    ("openmp-fork", "Terminating: fork() called from a process already using GNU OpenMP, this is unsafe."),
    ("mpi-mixed", undefined("ompi_mpi_comm_null")),
    ("mpi-outdated", undefined("ompi_mpi_errors_abort")),
    ("mpi-launcher", "launched using \"srun\",\nbut OMPI was not built with SLURM's PMI support and therefore"),
    ("cuda-mismatch", undefined("ncclCommRegister")),
    ("cuda-mismatch", "nvidia-cublas-cu12  12.4.5.8\nlibcublas.so.11: cannot open shared object file: No such"),
    ("cuda-mismatch", "Loaded runtime CuDNN library: 8.1.0 but source was compiled with: 8.9.4."),
    ("cuda-driver", "cudaErrorInsufficientDriver: CUDA driver version is insufficient for CUDA runtime version"),
    ("cuda-arch", "RuntimeError: CUDA error: no kernel image is available for execution on the device"),
    ("qt-duplicate", "Cannot mix incompatible Qt library (5.15.3) with this library (5.15.8)"),
    ("qt-duplicate", "objc[9]: Class Keys is implemented in both /a/QtCore (0x1) and /b/libQt6Core.dylib (0x2)."),
    ("numpy-abi", "ValueError: numpy.dtype size changed, may indicate binary incompatibility. Expected 96 from C"),
    ("library-release-mismatch", "pycurl: libcurl link-time version (8.1.0) is older than compile-time version (8.5.0)"),
    ("library-release-mismatch", "xmlsec.InternalError: (-1, 'lxml & xmlsec libxml2 library version mismatch')"),
    ("library-release-mismatch", "NumbaWarning: The TBB threading layer requires TBB version 2021 update 6 or later"),
    ("library-release-mismatch", "TypeError: Descriptors cannot be created directly.\n"
     " 1. Downgrade the protobuf package to 3.20.x or lower."),
    ("library-release-mismatch", "runtime_version.VersionError: Detected incompatible Protobuf Gencode/Runtime versions"),
    ("data-shadowed", "/a/proj.db lacks DATABASE.LAYOUT.VERSION.MINOR metadata. It comes from another PROJ installation."),
    ("load-missing-library", "Unable to load any of {libcudnn_cnn.so.9.3.0, libcudnn_cnn.so}\nAborted"),
    ("symbol-interposed", "Attempted to register factory for scheme 's3' but that scheme is already registered."),
    ("type-registered-twice", "descriptor_database.cc:120] File already exists in database: a/b.proto"),
    ("type-registered-twice", 'ImportError: generic_type: type "Sense" is already registered!'),
    ("load-missing-library", "ImportError: /a/_c.so: ELF load command address/offset not page-aligned"),
    ("load-wrong-platform", "ImportError: /a/_c.so: ELF load command alignment not page-aligned"),
    ("load-missing-library", "AttributeError: /opt/v/bin/python3: undefined symbol: Index_Create"),
    ("load-missing-symbol", "AttributeError: /a/libb.so: undefined symbol: b_open"),
    ("symbol-interposed", ": CommandLine Error: Option 'help-list' registered more than once!"),
]  # fmt: skip
POSSIBLE = [
    ("load-missing-symbol", "RuntimeError: operator vision::crop does not exist"),
    ("data-shadowed", "ERROR 1: PROJ: proj_create_from_database: Cannot find proj.db"),
    (
        "cxx-runtime-too-old",
        "MESA-LOADER: failed to open iris: /usr/lib/dri/iris_dri.so: cannot open shared object file: No",
    ),
    ("mpi-outdated", SIGNAL + frames("/usr/lib/libmpi.so.12", "/usr/lib/libopen-pal.so.13")),
    ("mpi-mixed", SIGNAL + frames("/usr/lib/libmpi.so.40", "/opt/v/lib/libmpi.so.12")),
    ("mpi-mixed", "Attempting to use an MPI routine before initializing MPICH"),
    ("mpi-mixed", SIGNAL + "[n1:77] Failing at address: 0x44000098"),
    ("mpi-launcher", "$ mpirun -np 2 python a.py\nI am rank 0 of 1\nI am rank 0 of 1\n"),
    ("openmp-duplicate openmp-settings", "KMP_DUPLICATE_LIB_OK=TRUE\n" + HEAP),
    ("openmp-duplicate", HEAP + maps(f"{SITE}/mxnet/libiomp5.so", "/opt/v/lib/libomp.so")),
    ("openmp-fork", "it hangs\n#2 0x01 in gomp_team_barrier_wait_end () from /l/libgomp.so.1\npopen_fork.py"),
    ("cxx-runtime-duplicate", HEAP + maps("/usr/lib/libstdc++.so.6.0.28", "/opt/v/lib/libstdc++.so.6.0.32")),
    ("cxx-runtime-duplicate", "ImportError: random_device could not be read"),
    ("cxx-runtime-too-old", "Faulting module name: MSVCP140.dll, version: 14.26\nException code: 0xc0000005"),
    ("allocator-late", "src/tcmalloc.cc:283] Attempt to free invalid pointer 0x55d0\nAborted"),
    ("allocator-late", HEAP + maps("/usr/lib/libjemalloc.so.2")),
    ("load-missing-library", 'Could not load the Qt platform plugin "xcb" in "" even though it was found.'),
    ("load-missing-library", "ImportError: Unable to find bar shared library"),
    ("load-missing-library", "ImportError: Bar shared library not found."),
    ("load-missing-library", "OSError: Bar library not found"),
    ("load-missing-library", "OSError: Unable to find libbar"),
]
OTHER_THINGS = [
    ("out of memory", "tcmalloc: large alloc 9007199254740992 bytes == (nil) @ 0x1\nterminate called after "
     "throwing an instance of 'std::bad_alloc'\nAborted (core dumped)\n" + frames("/usr/lib/libtcmalloc.so.4")),
    ("another language", "Exception: EXCEPTION_ACCESS_VIOLATION at 0x6b -- f at C:\\j\\libjulia.dll (unknown line)"),
    ("Java", "# A fatal error has been detected by the Java Runtime Environment:\n# SIGSEGV (0xb)\n"
     + maps("/a/libstdc++.so.6.0.28", "/b/libstdc++.so.6.0.30")),
    ("corrupted heap", HEAP),
    ("corrupted heap", HEAP + maps(f"{SITE}/a.libs/libgomp-a34b3233.so.1", "/usr/lib/libgomp.so.1")),
    ("corrupted heap", HEAP + frames("/lib/libstdc++.so.6") + maps("/usr/lib/libstdc++.so.6.0.28")),
    ("corrupted heap", HEAP + "$ find / -name 'libomp*'\n/a/libomp.so\n/b/libomp.so\n"),
    ("corrupted heap", "LD_PRELOAD=/l/libjemalloc.so.2\n" + HEAP + maps("/l/libjemalloc.so.2")),
    ("corrupted heap", "KMP_DUPLICATE_LIB_OK=FALSE\n" + HEAP),
    ("native code", SIGNAL + frames("/usr/lib/libmpi.so.40", "/usr/lib/libopen-pal.so.40")),
    ("optional library", "W dso_loader.cc:64] Could not load dynamic library 'libnvinfer.so.7'; dlerror: "
     "libnvinfer.so.7: cannot open shared object file: No such file or directory"),
    ("without a display", 'could not connect to display\nCould not load the Qt platform plugin "xcb" in "" '
     "even though it was found."),
    ("out of memory", "ImportError: DLL load failed: The paging file is too small for this operation"),
    ("Python exception", "Traceback (most recent call last):\n _winapi.CreateProcess(a)\nOSError: [WinError 193] %1"),
    ("Python exception", "Traceback (most recent call last):\nKeyError: 'libomp.so'"),
    ("Python exception", "Traceback (most recent call last):\nImportError: requests library not found"),
    ("Python exception", "Traceback (most recent call last):\nOSError: cannot find library.json"),
    ("processor lacks", "Illegal instruction (core dumped)"),
    ("not installed", "ModuleNotFoundError: No module named 'mpi4py'"),
]  # fmt: skip
CASES = [
    *((log, "conflict", rules) for rules, log in CONFLICTS),
    *((log, "possible", rules) for rules, log in POSSIBLE),
    *((log, "no-evidence", "") for _, log in OTHER_THINGS),
]


def each_line(log, form):
    return "".join(form.format(line) for line in log.splitlines())


WRAPPINGS = {
    "plain": lambda log: log.encode(),
    "ci": lambda log: each_line(log, "2026-03-01T10:00:00.1234567Z \x1b[31m{}\x1b[0m\n").encode(),
    "ranks": lambda log: each_line(log, "[1,3]<stderr>:{}\n").encode(),
    "powershell": lambda log: each_line(log, "{}\r\n").encode("utf-16"),
    "one line": lambda log: each_line(log, "{} ").encode(),
    "notebook": lambda log: json.dumps({"text": log}, ensure_ascii=False).encode(),
    "prose": lambda log: f"Hi, I get this:\n```\n{each_line(log, '> {}' + chr(10))}```\nAny idea?".encode(),
}


def triaged(data):
    return triage(read_facts(io.BytesIO(data), "log"), "log")


def outcome(result):
    return result.verdict, " ".join(finding.rule for finding in result.report.findings)


@pytest.mark.parametrize(("log", "verdict", "rules"), CASES, ids=range(len(CASES)))
def test_the_verdict_holds_however_the_log_is_pasted(log, verdict, rules):
    found = {name: outcome(triaged(wrap(log))) for name, wrap in WRAPPINGS.items()}
    assert found == dict.fromkeys(WRAPPINGS, (verdict, rules))


@pytest.mark.parametrize(("log", "verdict", "rules"), CASES, ids=range(len(CASES)))
def test_the_verdict_holds_in_the_middle_of_a_streamed_log(monkeypatch, log, verdict, rules):
    monkeypatch.setattr("libaudit.triage.reading._BLOCK_BYTES", 9000)
    noise = "".join(f"step {step} loss 0.{step}\n" for step in range(2000))
    assert outcome(triaged(f"{noise}{log}\n{noise}".encode())) == (verdict, rules)


@pytest.mark.parametrize("offset", range(0, 90, 11))
def test_a_message_across_two_blocks_is_read_whole(monkeypatch, offset):
    monkeypatch.setattr("libaudit.triage.reading._BLOCK_BYTES", 9000)
    result = triaged(b"\n" * (9000 - offset) + undefined("wanted_function").encode() + b"\n" * 9000)
    (finding,), ((quote,),) = result.report.findings, result.quotes.values()
    assert "_c.so needs wanted_function," in finding.message
    assert (quote.line, quote.text) == (9001 - offset, undefined("wanted_function"))


@pytest.mark.parametrize(("words", "log"), OTHER_THINGS, ids=range(len(OTHER_THINGS)))
def test_what_is_no_conflict_is_named(words, log):
    assert words in triaged(log.encode()).resemblances[0].summary


def test_paths_reveal_runtimes_and_versions():
    paths = ["/usr/lib/libmpi.so.12", "/usr/lib/libopen-pal.so.13", "/l/libstdc++.so.6.0.30"]
    runtimes = triaged((SIGNAL + frames(*paths)).encode()).runtimes
    assert {str(runtime) for runtime, _ in runtimes} == {"Open MPI 1.10", "libstdc++ 6.0.30 (GCC 12)"}


@pytest.mark.parametrize(
    ("log", "words"),
    [
        ("AttributeError: /a/libb.so: undefined symbol: b_open", "asks libb.so for b_open"),
        (undefined("_PyGone_Forever"), "which this Python does not have"),
    ],
)
def test_a_missing_symbol_is_blamed_on_the_file_that_lacks_it(log, words):
    assert words in triaged(log.encode()).report.findings[0].message
