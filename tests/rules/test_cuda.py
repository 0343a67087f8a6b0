import pytest

from tests.support.building import alarms, compile_library, only
from tests.support.runtimes import versioned


def cuda_library(path, *symbols):
    defines = [f"{slot}={name}" for slot, name in zip(("FIRST", "SECOND"), symbols, strict=False)]
    path.parent.mkdir(parents=True, exist_ok=True)
    node = {path.name.replace(".", "__"): " ".join(symbols)}
    flags = [] if "nccl" in path.name else versioned(path.parent, **node)
    return compile_library(path, "exports.c", defines=defines, flags=flags)


def with_runtime(venv, major, name="app", **options):
    package = venv.package(name, **options)
    runtime = package.own(cuda_library(package.folder / f"libcudart.so.{major}", "cudaRuntimeGetVersion"))
    package.extension("caller.c", links=[runtime], defines=["CALLS=cudaRuntimeGetVersion"])
    return runtime


@pytest.mark.parametrize(("installed", "fails"), [("12_1", True), ("12_4", False)])
def test_an_older_nvjitlink_with_the_same_soname(venv, tmp_path, installed, fails):
    package = venv.package("app")
    built_against = cuda_library(
        tmp_path / "libnvJitLink.so.12", "nvJitLinkVersion", "__nvJitLinkComplete_12_4"
    )
    package.extension("caller.c", links=[built_against], defines=["CALLS=__nvJitLinkComplete_12_4"])
    package.own(
        cuda_library(
            package.folder / built_against.name, "nvJitLinkVersion", f"__nvJitLinkComplete_{installed}"
        )
    )
    assert ("undefined symbol: __nvJitLinkComplete_12_4" in venv.run("import app").stderr) == fails
    assert alarms(venv.scan()) == ["error cuda-mismatch"] * fails


def test_an_older_nccl(venv):
    package = venv.package("app")
    nccl = cuda_library(package.folder / "libnccl.so.2", "ncclGetVersion")
    package.extension("caller.c", links=[nccl], defines=["CALLS=ncclCommRegister"])
    assert "undefined symbol: ncclCommRegister" in venv.run("import app").stderr
    assert alarms(venv.scan("app")) == ["error cuda-mismatch"]


@pytest.mark.parametrize(("source", "severity"), [("from . import _core", "error"), ("", "warning")])
def test_a_build_for_another_major(venv, source, severity):
    with_runtime(venv, 9, source=source).unlink()
    assert "libcudart.so.9: cannot open" in venv.run("import app._core").stderr
    toolkit = venv.package("toolkit", "")
    toolkit.own(cuda_library(toolkit.folder / "libcudart.so.12", "cudaRuntimeGetVersion"))
    finding = only(venv.scan(), "cuda-mismatch")
    assert finding.severity == severity
    assert "built for CUDA 9, but CUDA 12 is installed" in finding.message


def test_a_package_with_a_build_for_each_major_is_quiet(venv, tmp_path):
    package = venv.package("app", "")
    package.library(
        "libvariant12.so",
        links=[package.own(cuda_library(package.folder / "libcudart.so.12", "cudaRuntimeGetVersion"))],
    )
    other = cuda_library(tmp_path / "libcudart.so.9", "cudaRuntimeGetVersion")
    package.library("libvariant9.so", links=[other])
    assert alarms(venv.scan()) == []


def test_a_system_toolkit_shadows_the_wheels(venv, tmp_path):
    with_runtime(venv, 12)
    toolkit = cuda_library(tmp_path / "cuda/libcudart.so.12", "cudaRuntimeGetVersion", "cudaOther").parent
    assert alarms(venv.scan("app", env={"LD_LIBRARY_PATH": str(toolkit)})) == ["warning cuda-mismatch"]
    assert alarms(venv.scan("app")) == []


def test_cudnn_opens_its_parts_from_another_installation(venv, tmp_path):
    package = venv.package("app")
    front_end = package.own(cuda_library(package.folder / "libcudnn.so.9", "cudnnGetVersion"))
    package.own(cuda_library(package.folder / "libcudnn_ops.so.9", "cudnnOpsVersionCheck"))
    package.extension("caller.c", links=[front_end], defines=["CALLS=cudnnGetVersion"], rpath="$ORIGIN")
    other = cuda_library(tmp_path / "cudnn/libcudnn_ops.so.9", "cudnnOpsVersionCheck")
    assert alarms(venv.scan("app")) == []
    assert alarms(venv.scan("app", env={"LD_PRELOAD": str(other)})) == ["warning cuda-mismatch"]


def test_two_majors_with_their_own_sonames_are_a_note(venv):
    with_runtime(venv, 11, "one")
    with_runtime(venv, 12, "two")
    assert only(venv.scan("one", "two"), "cuda-mismatch").severity == "note"


@pytest.mark.parametrize(
    ("driver", "expected"), [("470.82.01", ["error cuda-driver"]), ("525", []), (None, [])]
)
def test_a_driver_too_old_for_the_runtime(venv, driver, expected):
    with_runtime(venv, 12)
    assert alarms(venv.scan(cuda_driver=driver)) == expected


def test_the_driver_version_comes_from_its_real_name(venv, tmp_path):
    with_runtime(venv, 12)
    defines = ["DEFINES=cuInit", "CALLS=ioctl"]
    driver = compile_library(
        tmp_path / "driver/libcuda.so.470.82.11", "caller.c", defines=defines, soname="libcuda.so.1"
    )
    driver.with_name("libcuda.so.1").symlink_to(driver)
    assert (
        "470.82.11"
        in only(venv.scan("app", env={"LD_LIBRARY_PATH": str(driver.parent)}), "cuda-driver").message
    )


def test_the_stub_driver_is_a_fault_only_when_it_loads(venv):
    package = venv.package("app")
    stub = package.library("stubs/libcuda.so.1", "exports.c", defines=["FIRST=cuInit"])
    package.extension("caller.c", links=[stub], defines=["CALLS=cuInit"])
    assert "cuda-driver" not in {finding.rule for finding in venv.scan().findings}
    assert alarms(venv.scan("app", env={"LD_LIBRARY_PATH": str(stub.parent)})) == ["error cuda-driver"]


def test_having_no_gpu_is_no_alarm(venv, tmp_path):
    driver = compile_library(tmp_path / "libcuda.so.1", "provider.c")
    venv.package("app").extension("caller.c", links=[driver])
    assert alarms(venv.scan()) == []


MACHINE_CODE, PTX, ONE_ARCHITECTURE = 2, 1, 0x100000
LINK_STUB = [f"KIND={MACHINE_CODE}", "ARCHITECTURE=75", "SIZE=1904"]


@pytest.mark.parametrize(
    ("kind", "built", "flags", "gpu", "runs"),
    [
        (MACHINE_CODE, 80, 0, "sm_86", True),
        (MACHINE_CODE, 86, 0, "sm_80", False),
        (MACHINE_CODE, 80, 0, "sm_90", False),
        (PTX, 80, 0, "9.0", True),
        (PTX, 90, 0, "sm_80", False),
        (PTX, 90, ONE_ARCHITECTURE, "sm_100", False),
        (MACHINE_CODE, 80, 0, None, True),
    ],
)
def test_code_for_the_named_gpu(venv, kind, built, flags, gpu, runs):
    venv.package("app").extension(
        "cuda_fatbin.c", defines=[f"KIND={kind}", f"ARCHITECTURE={built}", f"FLAGS={flags}"]
    )
    assert alarms(venv.scan("app", cuda_arch=gpu)) == ([] if runs else ["warning cuda-arch"])


@pytest.mark.parametrize(("gpu", "expected"), [("sm_90", []), ("sm_100", ["warning cuda-arch"])])
def test_kernels_that_lie_among_the_data_count(venv, tmp_path, gpu, expected):
    """As in cuFFT, whose fat binary section has only a stub for nvcc's default architecture."""
    kernels = compile_library(
        tmp_path / "kernels.o",
        "cuda_fatbin.c",
        defines=[f"KIND={MACHINE_CODE}", "ARCHITECTURE=90", 'SECTION=".data.rel.ro"'],
        flags=["-c"],
    )
    venv.package("app").extension("cuda_fatbin.c", links=[kernels], defines=LINK_STUB)
    assert alarms(venv.scan("app", cuda_arch=gpu)) == expected


def test_the_stub_that_nvcc_links_in_is_no_kernel(venv):
    venv.package("app").extension("cuda_fatbin.c", defines=LINK_STUB)
    assert venv.scan("app", cuda_arch="sm_90").findings == ()


def test_kernels_in_a_library_that_only_a_plugin_needs(venv):
    package = venv.package("app", "")
    defines = [f"KIND={MACHINE_CODE}", "ARCHITECTURE=80"]
    kernels = package.library("libkernels.so", "cuda_fatbin.c", defines=defines)
    package.library("libfront.so", links=[kernels], runpath="$ORIGIN")
    assert alarms(venv.scan(cuda_arch="sm_70")) == ["warning cuda-arch"]
    assert alarms(venv.scan(cuda_arch="sm_80")) == []
