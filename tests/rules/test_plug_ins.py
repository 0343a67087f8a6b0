"""Libraries that native code opens by name, each against the real loader."""

import json

import pytest

from tests.support.building import alarms, compile_library, only
from tests.support.plug_ins import QT_GUI, lacking, opener
from tests.support.runtimes import versioned


def calling(package, library, mark):
    package.extension("caller.c", links=[library], defines=[f"CALLS={mark}"], runpath=library.parent)


def opens(venv, **variables):
    return venv.run("import app; print(app.call())", **variables).stdout == "1\n"


def test_cudnn_cannot_reach_parts_that_are_installed_elsewhere(venv):
    app = venv.package("app", version="4.5")
    path = app.folder / "libcudnn-1234abcd.so.9.1.0"
    calling(
        app,
        app.own(opener(path, "cudnnGetVersion", "libcudnn_ops.so.9", "libcudnn_ops.so")),
        "cudnnGetVersion",
    )
    assert alarms(venv.scan("app")) == []
    assert alarms(venv.scan("app", cuda_driver="550")) == ["warning load-missing-library"]
    older = venv.package("older_parts", "", version="8.9")
    older.library("libcudnn_ops_infer.so.8", "exports.c", defines=["FIRST=cudnnOpsInferVersionCheck"])
    assert alarms(venv.scan("app")) == ["warning load-missing-library"] and not opens(venv)
    parts = venv.package("parts", "", version="9.1.0.70")
    parts.library("libcudnn_ops.so.9", "exports.c", defines=["FIRST=cudnnOpsVersionCheck"])
    assert not opens(venv)
    finding = only(venv.scan("app"), "load-missing-library")
    assert (finding.severity, finding.remedies[0].checked) == ("warning", True)
    assert opens(venv, LD_LIBRARY_PATH=str(parts.folder))
    assert alarms(venv.scan("app", env={"LD_LIBRARY_PATH": str(parts.folder)})) == []


def test_only_the_platform_that_qt_would_choose_matters(venv, tmp_path):
    app = venv.package("app")
    xcb = app.folder / "Qt6/plugins/platforms/libqxcb.so"
    gui = app.own(opener(app.folder / "Qt6/lib/libQt6Gui.so.6", QT_GUI, xcb))
    calling(app, gui, QT_GUI)
    folder = lacking(xcb, tmp_path, gui)
    app.library("Qt6/plugins/platforms/libqoffscreen.so", links=[gui])
    assert not opens(venv) and opens(venv, LD_LIBRARY_PATH=folder)
    finding = only(venv.scan("app", env={"QT_QPA_PLATFORM": ""}), "load-missing-library")
    assert finding.severity == "warning"
    assert "libqxcb.so for its first window: libgone.so.1" in finding.message
    for variables in ({"LD_LIBRARY_PATH": folder}, {"QT_QPA_PLATFORM": "xcb;offscreen:fonts"}):
        assert alarms(venv.scan(env=variables)) == []


@pytest.mark.parametrize("has_version", [False, True])
def test_mesas_driver_gets_the_library_that_is_already_loaded(venv, tmp_path, has_version):
    def runtime(folder, *nodes):
        flags = versioned(tmp_path, **dict(zip(nodes, ["answer", "newer_answer"], strict=False)))
        return compile_library(folder / "librun.so.1", "provider.c", defines=["NEWER"], flags=flags)

    app, system = venv.package("app"), tmp_path / "system"
    own = app.own(runtime(app.folder, *["RUN_1", "RUN_2"][: 1 + has_version]))
    links = [runtime(system, "RUN_1", "RUN_2")]
    driver = compile_library(
        system / "dri/swrast_dri.so", "caller.c", links=links, defines=["CALLS=newer_answer"]
    )
    vendor = opener(system / "libEGL_mesa.so.0", "__egl_Main", "-", driver.parent)
    dispatcher = opener(system / "libEGL.so.1", "eglCreateContext", driver, system / "egl_vendor.d")
    (system / "egl_vendor.d").mkdir()
    (system / "egl_vendor.d/10_damaged.json").write_text("[")
    (system / "egl_vendor.d/50_mesa.json").write_text(json.dumps({"ICD": {"library_path": str(vendor)}}))
    for name, function in (("_core", "eglCreateContext"), ("idle", "answer")):
        options = {"defines": [f"CALLS={function}"], "runpath": f"$ORIGIN:{system}"}
        app.extension(
            "caller.c", name=name if name == "_core" else f"../{name}", links=[own, dispatcher], **options
        )
    assert opens(venv) == has_version
    assert alarms(venv.scan("app")) == ["warning load-missing-version"] * (not has_version)
    assert alarms(venv.scan("idle")) == []


def test_gdal_loads_the_drivers_of_its_folder(venv, tmp_path):
    app, folder = venv.package("app"), tmp_path / "gdalplugins"
    driver = compile_library(
        folder / "ogr_Other.so", "caller.c", defines=["CALLS=gone"], flags=["-Wl,-z,now"]
    )
    calling(
        app,
        app.own(opener(app.folder / "libgdal.so.36", "GDALAllRegister", driver, folder)),
        "GDALAllRegister",
    )
    assert not opens(venv)
    assert alarms(venv.scan("app", env={"GDAL_DRIVER_PATH": ""})) == ["warning load-missing-symbol"]
    assert alarms(venv.scan("app", env={"GDAL_DRIVER_PATH": "disable"})) == []


def test_tensorflow_opens_its_plug_in_folders(venv, tmp_path):
    """The real one hands the folder to native code, which no source shows."""
    venv.package("tensorflow").extension("provider.c")
    assert alarms(venv.scan("tensorflow")) == []
    folder = lacking(venv.site / "tensorflow-plugins/libdevice.so", tmp_path)
    finding = only(venv.scan("tensorflow"), "load-missing-library")
    assert (finding.severity, finding.imports) == ("error", ("tensorflow",))
    assert alarms(venv.scan("tensorflow", env={"LD_LIBRARY_PATH": folder})) == []


def test_onnxruntimes_cuda_provider_is_opened_for_a_session(venv, tmp_path):
    app = venv.package("app", "from . import onnxruntime_pybind11_state\n")
    app.extension("provider.c", name="onnxruntime_pybind11_state")
    app.library("libonnxruntime_providers_shared.so", defines=["NEWER"])
    gone = compile_library(tmp_path / "libgone.so.1", "provider.c")
    app.library("libonnxruntime_providers_cuda.so", "caller.c", links=[gone], defines=["CALLS=newer_answer"])
    assert only(venv.scan("app"), "load-missing-library").severity == "note"
    assert venv.scan("app", env={"LD_LIBRARY_PATH": str(tmp_path)}).findings == ()
