import pytest

from tests.support.building import alarms, compile_library, only
from tests.support.runtimes import cuda_library, versioned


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


@pytest.mark.parametrize("name", ["libnccl.so.2", "libnccl-0123abcd.so.2.18.1", "libcollectives.so"])
def test_an_older_nccl(venv, name):
    package = venv.package("app")
    nccl = package.library(name, "exports.c", defines=["FIRST=ncclGetVersion"])
    package.extension("caller.c", links=[nccl], defines=["CALLS=ncclCommRegister"])
    assert "undefined symbol: ncclCommRegister" in venv.run("import app").stderr
    assert alarms(venv.scan("app")) == ["error cuda-mismatch"]


def test_a_library_that_only_has_nccl_linked_in_is_not_nccl(venv):
    package = venv.package("app")
    engine = package.library("libengine.so", "exports.c", defines=["FIRST=ncclGetVersion", "SECOND=train"])
    package.extension("caller.c", links=[engine], defines=["CALLS=ncclCommRegister"])
    assert alarms(venv.scan("app")) == ["error load-missing-symbol"]


@pytest.mark.parametrize("by_node", [True, False])
def test_a_renamed_runtime_still_needs_its_driver(venv, tmp_path, by_node):
    package = venv.package("app")
    defines = ["FIRST=cudaRuntimeGetVersion", "SECOND=cudaMalloc"]
    defines += [] if by_node else ['TEXT="different versions of CUDA Dynamic Parallelism"']
    flags = versioned(tmp_path, libcudart__so__12="cudaRuntimeGetVersion") if by_node else []
    runtime = package.library("libgpu.so", "exports.c", defines=defines, flags=flags)
    package.extension("caller.c", links=[runtime], defines=["CALLS=cudaRuntimeGetVersion"])
    assert alarms(venv.scan("app", cuda_driver="470")) == ["error cuda-driver"]
    assert alarms(venv.scan("app", cuda_driver="525")) == []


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


def driver_on_path(folder, version):
    defines = ["DEFINES=cuInit", "CALLS=ioctl"]
    driver = compile_library(
        folder / f"libcuda.so.{version}", "caller.c", defines=defines, soname="libcuda.so.1"
    )
    driver.with_name("libcuda.so.1").symlink_to(driver)
    return {"LD_LIBRARY_PATH": str(folder)}


def test_the_driver_version_comes_from_its_real_name(venv, tmp_path):
    with_runtime(venv, 12)
    env = driver_on_path(tmp_path / "driver", "470.82.11")
    assert "470.82.11" in only(venv.scan("app", env=env), "cuda-driver").message


def test_the_forward_compatibility_package_stands_before_the_named_driver(venv, tmp_path):
    with_runtime(venv, 13)
    alone = only(venv.scan("app", cuda_driver="535"), "cuda-driver")
    assert alone.severity == "error" and "cuda-compat" in alone.remedies[-1].summary
    env = driver_on_path(tmp_path / "driver", "580.65.06")
    assert only(venv.scan("app", cuda_driver="535", env=env), "cuda-driver").severity == "note"
    (tmp_path / "driver/libnvidia-ml.so.1").touch()  # a whole driver, which the named one replaces
    assert alarms(venv.scan("app", cuda_driver="535", env=env)) == ["error cuda-driver"]


@pytest.mark.parametrize(
    ("major", "driver", "fails"), [(13, "535", True), (13, "580", False), (12, "535", False)]
)
def test_a_static_runtime_needs_its_driver_too(venv, tmp_path, major, driver, fails):
    venv.package("app").extension("cuda_static_runtime.c", defines=[f"MAJOR={major}"])
    assert alarms(venv.scan(cuda_driver=driver)) == ["error cuda-driver"] * fails
    env = driver_on_path(tmp_path / "driver", f"{driver}.65.06")
    assert alarms(venv.scan(env=env)) == ["warning cuda-driver"] * fails


@pytest.mark.parametrize(("plug_in", "fails"), [("xla_cuda13", True), ("xla_cuda12", False)])
def test_jax_opens_the_runtime_of_its_plug_in_at_first_use(venv, plug_in, fails):
    venv.package("jaxlib").extension("exports.c", defines=["FIRST=PyInit__jax"])
    venv.package("jax_plugins", "").file(f"{plug_in}/__init__.py", "")
    nvidia = venv.package("nvidia", "")
    nvidia.own(cuda_library(nvidia.folder / "cu13/lib/libcudart.so.13", "cudaRuntimeGetVersion"))
    report = venv.scan("jaxlib", cuda_driver="535")
    assert alarms(report) == ["warning cuda-driver"] * fails
    assert not any("libcudart" in path for path in report.loaded)


@pytest.mark.parametrize(
    ("release", "driver", "noted"), [("13.5", "580", True), ("13.99", "595", True), ("13.2", "595", False)]
)
def test_a_later_minor_than_the_drivers_is_a_note(venv, release, driver, noted):
    with_runtime(venv, 13, version=release)
    assert [finding.severity for finding in venv.scan("app", cuda_driver=driver).findings] == ["note"] * noted


def test_a_stub_that_a_wheel_has_bundled_under_another_name(venv):
    package = venv.package("app")
    stub = package.library(
        "libcuda-0123abcd.so.1", "exports.c", defines=["FIRST=cuInit"], flags=["-nostdlib"]
    )
    package.extension("caller.c", links=[stub], defines=["CALLS=cuInit"])
    assert alarms(venv.scan("app")) == ["error cuda-driver"]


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
        (MACHINE_CODE, 80, 0, "sm_87", False),
        (MACHINE_CODE, 87, 0, "sm_87", True),
        (MACHINE_CODE, 87, 0, "sm_89", False),
        (MACHINE_CODE, 101, 0, "sm_110", True),
        (PTX, 80, 0, "sm_87", True),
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


@pytest.mark.parametrize(("major", "expected"), [(12, ["warning cuda-arch"]), (13, [])])
def test_an_orin_takes_desktop_code_of_cuda_13(venv, major, expected):
    defines = [f"KIND={MACHINE_CODE}", "ARCHITECTURE=80", f"MAJOR={major}"]
    venv.package("app").extension("cuda_fatbin.c", "cuda_static_runtime.c", defines=defines)
    assert alarms(venv.scan("app", cuda_arch="sm_87")) == expected


@pytest.mark.parametrize(
    ("kind", "ptx", "driver", "fails"),
    [
        (PTX, 87, "535", True),
        (PTX, 87, "570", False),
        (PTX, 82, "535", False),
        (MACHINE_CODE, 87, "535", False),
    ],
)
def test_ptx_needs_the_driver_of_its_release(venv, kind, ptx, driver, fails):
    defines = [f"KIND={kind}", "ARCHITECTURE=80", f"PTX_VERSION={ptx}"]
    venv.package("app").extension("cuda_fatbin.c", defines=defines)
    report = venv.scan("app", cuda_arch="sm_86", cuda_driver=driver)
    assert alarms(report) == ["warning cuda-driver"] * fails
    assert ["CUDA 12.8" in finding.message for finding in report.findings] == [True] * fails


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
