"""The functions that `libaudit` offers to programs. The command line calls the same ones."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from libaudit.errors import UsageError
from libaudit.results import Explanation, Report

if TYPE_CHECKING:
    from libaudit.audit.options import Options

StrPath = str | os.PathLike[str]


def scan(
    target: StrPath | Sequence[StrPath] | None = None,
    *,
    imports: Sequence[str] = (),
    env: Mapping[str, str | None] | None = None,
    root: StrPath | None = None,
    glibc: str | None = None,
    cuda_driver: str | None = None,
    cuda_arch: str | None = None,
    progress: Callable[[str], None] | None = None,
) -> Report:
    """Audit an environment, or with `imports` only the process that imports these, in this order.

    `env` changes the variables that are read from this process; None unsets one. Raises
    `LibauditError` when the audit cannot be done.
    """
    from libaudit.audit.opening import opened
    from libaudit.audit.pipeline import audit

    options = _options(imports, env, root, glibc, cuda_driver, cuda_arch, progress)
    with opened(_paths(target), options) as simulator:
        return audit(simulator, options).report


def explain(
    what: str,
    target: StrPath | Sequence[StrPath] | None = None,
    *,
    imports: Sequence[str] = (),
    env: Mapping[str, str | None] | None = None,
    root: StrPath | None = None,
    glibc: str | None = None,
    cuda_driver: str | None = None,
    cuda_arch: str | None = None,
    progress: Callable[[str], None] | None = None,
) -> Explanation:
    """All that is known of one library, module, distribution, symbol or rule. Otherwise like `scan`."""
    from libaudit.audit.opening import opened
    from libaudit.queries.explain import Explainer

    if not what.strip():
        raise UsageError("say what to explain: a library, module, distribution, symbol or rule")
    options = _options(imports, env, root, glibc, cuda_driver, cuda_arch, progress)
    with opened(_paths(target), options) as simulator:
        return Explainer(what.strip(), simulator, options).explain()


def _paths(target: StrPath | Sequence[StrPath] | None) -> list[str]:
    return (
        [os.fspath(target)]
        if isinstance(target, str | os.PathLike)
        else [os.fspath(path) for path in target or ()]
    )


def _options(
    imports: Sequence[str],
    env: Mapping[str, str | None] | None,
    root: StrPath | None,
    glibc: str | None,
    cuda_driver: str | None,
    cuda_arch: str | None,
    progress: Callable[[str], None] | None,
) -> "Options":
    from libaudit.audit.options import Options, parse_assumptions

    given = [imports] if isinstance(imports, str) else imports
    names = [name.strip() for text in given for name in text.split(",") if name.strip()]
    if given and not names:
        raise UsageError("the list of imports is empty")
    return Options(
        imports=names,
        overrides=env or {},
        root=None if root is None else os.fspath(root),
        assumptions=parse_assumptions(glibc, cuda_driver, cuda_arch),
        progress=progress or (lambda step: None),
    )
