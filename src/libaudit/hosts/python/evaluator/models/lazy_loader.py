"""lazy_loader's `attach_stub`, which takes a package's names from its stub (SPEC 1)."""

from libaudit.hosts.python.declared import stub_imports
from libaudit.hosts.python.evaluator.lazy_names import imported_by
from libaudit.hosts.python.evaluator.models.registry import models
from libaudit.hosts.python.evaluator.state import Evaluator
from libaudit.hosts.python.evaluator.values import UNKNOWN, Bound, Namespace, Ref, Value


@models("lazy_loader.attach_stub")
def _attach_stub(ev: Evaluator, package_name: Value, filename: Value) -> Value:
    package = ev.frame.namespace
    is_own = package_name == package.module.name and filename == package.module.path
    if not is_own or (imports := stub_imports(ev.environment, package.module)) is None:
        return UNKNOWN
    return Bound(Ref("lazy_loader.stub.get"), (package,)), UNKNOWN, sorted(imports)


@models("lazy_loader.stub.get", acts=True)
def _get(ev: Evaluator, package: Namespace, name: Value) -> Value:
    statement = (stub_imports(ev.environment, package.module) or {}).get(name)
    if statement is None:
        raise ev.error("AttributeError", f"No {package.module.name} attribute {name}")
    origin, _, _ = statement
    if origin != package.module.name:
        return imported_by(ev, package, name, statement)
    return ev.call(Ref("importlib.import_module"), [f"{package.module.name}.{name}"])
