"""numpy-abi."""

import pytest

from tests.support.building import alarms, compile_library, only


def with_numpy(venv, version):
    core = "_core" if version.startswith("2") else "core"
    venv.package("numpy", "", version).extension(name=f"{core}/_multiarray_umath")


@pytest.mark.parametrize(
    ("installed", "built_for", "fails"),
    [("_core", "numpy.core", True), ("_core", "numpy._core", False), ("core", "numpy.core", False)],
)
def test_a_numpy_1_build_under_numpy_2(venv, installed, built_for, fails):
    numpy = venv.package("numpy", "")
    numpy.file(f"{installed}/__init__.py", "")
    numpy.extension(name=f"{installed}/_multiarray_umath")
    venv.package("app").extension("numpy_user.c", defines=[f'CORE="{built_for}"'])
    assert alarms(venv.scan()) == ["error numpy-abi"] * fails


def test_a_numpy_1_build_under_a_guard_is_a_warning(venv):
    numpy = venv.package("numpy", "")
    numpy.extension(name="_core/_multiarray_umath")
    source = "try:\n    from . import _core\nexcept ImportError:\n    pass\n"
    venv.package("app", source).extension("numpy_user.c", defines=['CORE="numpy.core"'])
    assert alarms(venv.scan()) == ["warning numpy-abi"]


GUARD = "try:\n    import fast\n    HAS_FAST = True\nexcept ImportError:\n    HAS_FAST = False\n"


@pytest.mark.parametrize(
    ("fixture", "then", "imports", "severity"),
    [
        ("numpy_user.c", "if HAS_FAST:\n    import fast._more\n", ["app"], "warning"),
        ("numpy_user.c", "import fast\n", ["app"], "error"),
        ("numpy_user.c", "", ["app", "fast"], "error"),
        ("numpy_types.c", "", ["app"], "error"),  # its ValueError passes the handler
    ],
)
def test_a_handler_of_numpys_refusal_runs_and_the_module_stays_out(venv, fixture, then, imports, severity):
    with_numpy(venv, "2.0.2")
    fast = venv.package("fast")
    for name in ("_core", "_more"):
        fast.extension(fixture, name=name, defines=['CORE="numpy.core"'])
    venv.package("app", GUARD + then)
    assert alarms(venv.scan(*imports)) == [f"{severity} numpy-abi"]


@pytest.mark.parametrize(("binding", "severity"), [([], "error"), (["PYBIND11"], "warning")])
def test_a_cxx_binding_may_only_print_the_refusal(venv, binding, severity):
    with_numpy(venv, "2.0.2")
    source = "try:\n    from . import _core\nexcept ImportError:\n    pass\nfrom . import _core\n"
    defines = ['CORE="numpy.core"', "STARTS_WITH=insist", *binding]
    venv.package("app", source).extension("numpy_user.c", defines=defines)
    assert alarms(venv.scan()) == [f"{severity} numpy-abi"]


@pytest.mark.parametrize("user", ["app", "user"], ids=["first", "last"])
def test_a_refusal_that_one_package_survives_still_stops_the_module_alone(venv, user):
    with_numpy(venv, "2.0.2")
    venv.package("fast").extension("numpy_user.c", defines=['CORE="numpy.core"'])
    source = f"from . import _core\n{GUARD}if HAS_FAST:\n    import fast\n"
    venv.package(user, source).extension()
    finding = only(venv.scan(), "numpy-abi")
    assert finding.severity == "error" and list(finding.imports) == ["fast"]


@pytest.mark.parametrize("imports", [(), ("app",)])
@pytest.mark.parametrize(("built_for", "gaps"), [("numpy.core", ["app"]), ("numpy._core", [])])
def test_compiled_code_may_import_a_requirement_that_numpy_refuses(venv, imports, built_for, gaps):
    with_numpy(venv, "2.0.2")
    venv.package("fast").extension("numpy_user.c", defines=[f'CORE="{built_for}"'])
    venv.package("app", requires=["fast"]).extension()
    assert [gap.distribution for gap in venv.scan(*imports).gaps] == gaps


@pytest.mark.parametrize(
    ("version", "built_for", "fails"),
    [("2.0.2", "numpy.core", True), ("2.0.2", "numpy._core", False), ("1.26.4", "numpy.core", False)],
)
def test_a_cython_module_that_only_imports_the_types(venv, version, built_for, fails):
    with_numpy(venv, version)
    venv.package("app").extension("numpy_types.c", defines=[f'CORE="{built_for}"'])
    report = venv.scan()
    assert alarms(report) == ["error numpy-abi"] * fails
    assert not fails or "numpy.dtype size changed" in only(report, "numpy-abi").symptom


@pytest.mark.parametrize(
    ("function", "built_for", "expected"),
    [
        ("arrow_init_numpy", "numpy.core", ["error numpy-abi"]),
        ("_ZN5arrow2py16arrow_init_numpyEv", "numpy.core", ["error numpy-abi"]),
        ("_Z10init_numpyv", "numpy.core", ["error numpy-abi"]),
        ("_ZN5arrow15InitArrayValuesEv", "numpy.core", ["warning numpy-abi"]),
        ("_ZN5boost6python5numpy10initializeEb", "numpy.core", ["error numpy-abi"]),
        ("tensor_from_numpy", "numpy.core", ["warning numpy-abi"]),
        ("arrow_init_numpy", "numpy._core", []),
    ],
)
def test_the_c_api_in_a_plain_library(venv, function, built_for, expected):
    with_numpy(venv, "2.0.2")
    app = venv.package("app")
    defines = [f'CORE="{built_for}"', f"fixture_main={function}"]
    library = app.library("libbridge.so", "numpy_user.c", defines=defines)
    app.extension("caller.c", links=[library], defines=[f"CALLS={function}"])
    report = venv.scan()
    assert alarms(report) == expected
    assert not expected or "libbridge.so" in only(report, "numpy-abi").message


def test_an_old_pybind11_module_is_a_note(venv):
    with_numpy(venv, "2.0.2")
    venv.package("app").extension("numpy_user.c", defines=['CORE="numpy.core"', 'PART=".multiarray"'])
    assert only(venv.scan(), "numpy-abi").severity == "note"


@pytest.mark.parametrize(
    ("main_needs", "source", "severity"),
    [("1.19", "", "note"), ("1.19", "from . import _strings\n", "error"), ("2.0", "", "error")],
)
def test_a_private_module_for_a_later_numpy(venv, main_needs, source, severity):
    with_numpy(venv, "1.26.4")
    app = venv.package("app", "from . import _core\n" + source)
    for name, oldest in (("_core", main_needs), ("_strings", "2.0")):
        app.extension("numpy_user.c", name=name, defines=['CORE="numpy._core"', f'OLDEST="{oldest}"'])
    assert only(venv.scan(), "numpy-abi").severity == severity


@pytest.mark.parametrize(
    ("version", "size", "fails"), [("1.21.6", 96, True), ("1.21.6", 88, False), ("1.22.0", 96, False)]
)
def test_a_cython_module_that_knows_a_larger_array(venv, version, size, fails):
    with_numpy(venv, version)
    venv.package("app").extension("numpy_types.c", defines=['CORE="numpy.core"', f"ARRAY_SIZE={size}"])
    assert alarms(venv.scan()) == ["error numpy-abi"] * fails


@pytest.mark.parametrize(
    ("source", "requires", "fails"),
    [("numpy_types.c", [], True), ("numpy_types.c", ["numpy"], False), ("numpy_user.c", [], False)],
)
def test_a_cython_module_that_does_not_ask_for_the_numpy_that_it_imports(venv, source, requires, fails):
    venv.package("app", requires=requires).extension(source, defines=['CORE="numpy._core"'])
    assert ("error numpy-abi" in alarms(venv.scan())) == fails


@pytest.mark.parametrize(("source", "fails"), [("numpy_types.c", True), ("numpy_user.c", False)])
def test_only_cython_is_sure_to_import_a_broken_numpy(venv, tmp_path, source, fails):
    venv.package("numpy").extension(links=[compile_library(tmp_path / "libgone.so", "provider.c")])
    venv.package("app").extension(source, defines=['CORE="numpy._core"'])
    assert any(finding.severity == "error" for finding in venv.scan("app").findings) == fails


@pytest.mark.parametrize("flags", [["-O0"], ["-O2", "-fno-plt"], ["-O2", "-fvisibility=protected"]])
@pytest.mark.parametrize("start", ["insist", "shrug"])
def test_a_module_in_c_that_gives_up_without_numpy(venv, start, flags):
    defines = ['CORE="numpy._core"', f"STARTS_WITH={start}"]
    venv.package("app").extension("numpy_user.c", defines=defines, flags=flags)
    fails = "multiarray failed to import" in venv.run("import app").stderr
    assert fails == (start == "insist")
    assert alarms(venv.scan()) == ["error numpy-abi"] * fails


@pytest.mark.parametrize(("starts", "severity"), [(["STARTS_WITH=insist"], "error"), ([], "warning")])
def test_a_pybind11_module_may_fetch_the_c_api_only_when_it_is_used(venv, starts, severity):
    with_numpy(venv, "2.0.2")
    venv.package("app").extension("numpy_user.c", defines=['CORE="numpy.core"', "PYBIND11", *starts])
    assert bool(venv.run("import app").returncode) == (severity == "error")
    assert alarms(venv.scan()) == [f"{severity} numpy-abi"]
