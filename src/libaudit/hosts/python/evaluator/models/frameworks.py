"""Calls into frameworks, whose compiled code opens libraries and checks what those have registered."""

import os

from libaudit.binaries.contents import texts_present
from libaudit.binaries.records import Binary
from libaudit.hosts.python import known
from libaudit.hosts.python.evaluator.models.libraries import load
from libaudit.hosts.python.evaluator.models.paths import host_path
from libaudit.hosts.python.evaluator.models.registry import models
from libaudit.hosts.python.evaluator.state import Evaluator
from libaudit.hosts.python.evaluator.values import FRAMEWORK_ERROR, UNKNOWN, Ref, Value
from libaudit.loader.records import Mode
from libaudit.packages.layout import is_library_name

models(*known.table().device_questions)(lambda ev, *_, **__: UNKNOWN)


@models("tensorflow.TF_LoadLibrary", acts=True)
def _open_operators(ev: Evaluator, name: Value) -> Value:
    """The compiled function behind `tf.load_op_library`. The table has what TensorFlow's own start opens."""
    path = host_path(ev, name)
    if path or not any(running.module.name in known.table().modules for running in ev.importing[-1:]):
        load(ev, path, Mode.NOW, FRAMEWORK_ERROR)
    return UNKNOWN


@models("tvm.ModuleLoadFromFile", acts=True)
def _open_module(ev: Evaluator, name: Value, *_: Value) -> Value:
    """The one behind TVM's `load_module`, which reads other formats too."""
    path = host_path(ev, name)
    if path is None or is_library_name(os.path.basename(path)):
        load(ev, path, Mode.LAZY, "RuntimeError")
    return UNKNOWN


@models("tensorflow.python.platform.resource_loader.get_path_to_datafile")
def _beside_the_caller(ev: Evaluator, name: Value) -> Value:
    return ev.call(Ref("os.path.join"), [os.path.dirname(ev.frame.namespace.module.path), name])


@models(*known.table().operator_lookups)
def _look_up_operator(ev: Evaluator, name: Value, *_: Value, **__: Value) -> Value:
    """It fails where the library that spells out the operator could not be loaded."""
    source = ev.frame.statement.source
    if (
        not isinstance(name, str)
        or "::" not in name
        or "define(" in source.text
        or "custom_op(" in source.text
    ):
        return UNKNOWN
    for attempt in ev.suspects():
        root = attempt.outcome.root
        if root and not ev.process.has_loaded(root.binary) and _registers(root.binary, name):
            raise ev.error("RuntimeError", f"operator {name} does not exist", attempt)
    return UNKNOWN


def _registers(binary: Binary, operator: str) -> bool:
    """A schema may leave out the namespace, which the block around it then gives."""
    namespace, _, name = operator.partition("::")
    present = texts_present(binary, f"{operator}(", f"{name}(", f"{namespace}\0")
    return f"{operator}(" in present or len(present) == 2
