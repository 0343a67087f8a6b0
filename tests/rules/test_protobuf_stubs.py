"""protobuf refuses modules that were generated for another release. A stand-in plays its part."""

import subprocess

import pytest

import libaudit
from tests.support.building import alarms, only

SAYS = "Descriptors cannot be created directly"
BACK_END = "PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION"
DESCRIPTOR = """
import os
from google._upb import _message

def Descriptor(name):
    if _message.call() and os.environ.get("PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION") != "python":
        raise TypeError(name)
"""
RUNTIME_VERSION = """
OSS_MAJOR = 5
OSS_MINOR = 29
OSS_PATCH = 3

def ValidateProtobufRuntimeVersion(domain, *release):
    assert release <= (OSS_MAJOR, OSS_MINOR, OSS_PATCH)
"""
OLD = "from google.protobuf import descriptor as _descriptor\n_EVENT = _descriptor.Descriptor('Event')\n"


def generated_by(*release):
    numbers = "".join(f",\n    {number}" for number in release)
    call = f"_runtime_version.ValidateProtobufRuntimeVersion(\n    __name__{numbers}\n)\n"
    return f"from google.protobuf import runtime_version as _runtime_version\n{call}"


def install(venv, stub, is_strict=True, source="from . import event_pb2\n", requires=()):
    runtime = venv.package("protobuf", "", version="5.29.3", module="google")
    runtime.file("protobuf/descriptor.py", DESCRIPTOR)
    runtime.file("protobuf/runtime_version.py", RUNTIME_VERSION)
    value = f'(long)"{SAYS}"' if is_strict else "0"
    runtime.extension("provider.c", name="_upb/_message", defines=[f"VALUE={value}", "answer=fixture_main"])
    venv.package("app", source, requires=requires).file("event_pb2.py", stub)


@pytest.mark.parametrize(
    ("stub", "is_strict", "fails"),
    [
        (OLD, True, True),
        (OLD.replace("\n", "\r\n"), True, True),
        (OLD.replace("\n", "\r"), True, True),
        (OLD, False, False),
        (generated_by(5, 29, 4), True, True),
        (generated_by(6, 1, 0), True, True),
        (generated_by(5, 29, 3), True, False),
        (generated_by(5, 27, 9), True, False),
    ],
)
def test_a_generated_module_and_its_runtime(venv, stub, is_strict, fails):
    install(venv, stub, is_strict)
    assert venv.run("import app").returncode == fails
    expected = [f"{'warning' if 'Validate' in stub else 'error'} library-release-mismatch"] * fails
    assert alarms(venv.scan()) == alarms(venv.scan("app")) == expected


def test_the_python_back_end_accepts_old_modules(venv):
    install(venv, OLD)
    finding = only(venv.scan(), "library-release-mismatch")
    assert finding.message.startswith("importing app fails: app.event_pb2 was generated for an older")
    assert finding.remedies[0].summary == "install protobuf<3.21"
    assert venv.run("import app", **{BACK_END: "python"}).returncode == 0
    assert alarms(venv.scan(env={BACK_END: "python"})) == []


@pytest.mark.parametrize(
    "source",
    [
        "try:\n    from . import event_pb2\nexcept TypeError:\n    pass\n",
        "def later():\n    from . import event_pb2\n",
        f"import os\nos.environ.setdefault('{BACK_END}', 'python')\nfrom . import event_pb2\n",
    ],
)
def test_a_package_that_avoids_the_check_is_quiet(venv, source):
    install(venv, OLD, source=source)
    assert (venv.run("import app").returncode, alarms(venv.scan())) == (0, [])


def test_a_handler_for_other_errors_does_not_help(venv):
    install(venv, OLD, source="")
    venv.package("user", "try:\n    import app.event_pb2\nexcept ImportError:\n    pass\n")
    assert venv.run("import app").returncode == 0 and "TypeError" in venv.run("import user").stderr
    finding = only(venv.scan("app", "user"), "library-release-mismatch")
    assert finding.severity == "error" and finding.message.startswith("importing user fails")


@pytest.mark.parametrize("fails", [True, False])
def test_a_scan_reaches_generated_modules_through_their_users(venv, fails):
    install(venv, OLD, source="")
    venv.package("core", "", requires=["app"]).file("status.py", "import app.event_pb2\n")
    venv.package("client", "import core.status\n" if fails else "import core\n", requires=["core"])
    assert venv.run("import client").returncode == fails
    assert alarms(venv.scan()) == ["error library-release-mismatch"] * fails


def test_a_switch_that_is_taken_back_leaves_a_warning(venv):
    source = f"import os\nos.environ['{BACK_END}'] = 'python'\nfrom . import event_pb2\n"
    install(venv, OLD, source=f"{source}os.environ.pop('{BACK_END}')\n")
    assert (venv.run("import app").returncode, alarms(venv.scan())) == (
        0,
        ["warning library-release-mismatch"],
    )


@pytest.mark.parametrize("fails", [True, False])
def test_an_application_with_generated_code_of_its_own(venv, tmp_path, fails):
    install(venv, OLD, source="")
    (tmp_path / "own_pb2.py").write_text(OLD)
    script = tmp_path / "serve.py"
    script.write_text(f"try:\n    import own_pb2\nexcept {'KeyError' if fails else 'TypeError'}:\n    pass\n")
    assert subprocess.run([venv.python, script], capture_output=True).returncode == fails
    report = libaudit.scan([venv.path, script])
    assert alarms(report) == ["error library-release-mismatch"] * fails
    for finding in report.findings:
        assert "TypeError" in subprocess.getoutput(finding.reproducer)


def test_a_declared_bound_is_told_once(venv):
    install(venv, generated_by(6, 1, 0), requires=["protobuf>=6.1"])
    assert alarms(venv.scan()) == ["warning install-inconsistent"]
