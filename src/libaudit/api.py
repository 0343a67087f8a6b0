"""The functions that `libaudit` offers to programs. The command line calls the same ones."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from libaudit.audit.options import Options, parse_assumptions
from libaudit.cache.recall import recalled
from libaudit.errors import UsageError
from libaudit.plans import Applied, Plan
from libaudit.policy.config import split_names
from libaudit.policy.policy import Policy, load_policy
from libaudit.process.entry import Entry
from libaudit.results import Explanation, Report, Target
from libaudit.targets.naming import resolve
from libaudit.targets.selection import parse_selection
from libaudit.wording import counted

Progress = Callable[[str], None]
StrPath = str | os.PathLike[str]
Targets = StrPath | Sequence[StrPath] | None


def scan(
    target: Targets = None,
    *,
    imports: Sequence[str] = (),
    module: str | None = None,
    env: Mapping[str, str | None] | None = None,
    root: StrPath | None = None,
    system: str | None = None,
    glibc: str | None = None,
    cuda_driver: str | None = None,
    cuda_arch: str | None = None,
    config: StrPath | None = None,
    baseline: StrPath | None = None,
    ignore: Sequence[str] = (),
    strict: bool | None = None,
    platforms: Sequence[str] = (),
    python: str | None = None,
    extras: Sequence[str] = (),
    groups: Sequence[str] = (),
    default_groups: bool = True,
    with_packages: Sequence[str] = (),
    offline: bool = False,
    no_cache: bool = False,
    progress: Progress | None = None,
) -> Report:
    """Audit an environment, or with `imports` only the process that imports these, in this order.

    A script or notebook among the targets, or `module` as after `python -m`, is audited as it would run.
    `env` changes the variables that are read from this process; None unsets one. Without `config`,
    settings come from the nearest libaudit.toml or pyproject.toml, as they do for the command. Raises
    `LibauditError` when the audit cannot be done.
    """
    policy = load_policy(config, baseline, ignore, strict=strict)
    options = options_for(policy, imports, env, root, glibc, cuda_driver, cuda_arch, progress, system)
    if module is not None:
        options = replace(options, entries=[Entry(module, is_module=True)])
    selection = parse_selection(
        platforms, python, extras, groups, default_groups, with_packages, offline, no_cache
    )
    return scan_with(target, replace(options, selection=selection), policy)


def explain(
    what: str,
    target: Targets = None,
    *,
    imports: Sequence[str] = (),
    env: Mapping[str, str | None] | None = None,
    root: StrPath | None = None,
    system: str | None = None,
    glibc: str | None = None,
    cuda_driver: str | None = None,
    cuda_arch: str | None = None,
    config: StrPath | None = None,
    progress: Progress | None = None,
) -> Explanation:
    """All that is known of a library, module, distribution, symbol, rule or word. Otherwise like `scan`."""
    policy = load_policy(config)
    options = options_for(policy, imports, env, root, glibc, cuda_driver, cuda_arch, progress, system)
    return explain_with(what, target, options, policy)


def scan_with(
    target: Targets, options: Options, policy: Policy, seconds: float | None = None, execute: bool = False
) -> Report:
    """With a time limit in `seconds` this executes the target's code, which the public functions never do."""
    paths, options = _resolved(target, options)
    config, is_whole = policy.config, not options.imports and not options.entries
    counts = (
        {"import order": len(config.imports), "entry point": len(config.entry_points)} if is_whole else {}
    )
    scope = " and ".join(counted(count, noun) for noun, count in counts.items() if count)

    def judged(report: Report) -> Report:
        limits = [f"audited only the {scope} that {config.source} lists"] if scope else []
        return policy.apply(replace(report, assumed=(*report.assumed, *limits)), is_whole)

    listing = config if scope else None

    def scanned(*for_real: Any) -> Report:
        from libaudit.scanning import scan_paths  # most of the program, which a recalled result spares

        return scan_paths(paths, options, listing, *for_real)

    if seconds is not None:
        return scanned(judged, seconds, execute)
    listed = listing and (listing.imports, listing.entry_points)
    return judged(recalled(Report, listed, paths, options, scanned))


def plan(
    target: StrPath | None = None,
    *,
    imports: Sequence[str] = (),
    env: Mapping[str, str | None] | None = None,
    root: StrPath | None = None,
    system: str | None = None,
    glibc: str | None = None,
    cuda_driver: str | None = None,
    cuda_arch: str | None = None,
    config: StrPath | None = None,
    baseline: StrPath | None = None,
    ignore: Sequence[str] = (),
    platforms: Sequence[str] = (),
    python: str | None = None,
    extras: Sequence[str] = (),
    groups: Sequence[str] = (),
    default_groups: bool = True,
    offline: bool = False,
    no_cache: bool = False,
    budget: int = 60,
    project: StrPath | None = None,
    progress: Progress | None = None,
) -> Plan:
    """What `libaudit fix` would change. It fetches candidate releases, and changes and runs nothing.

    `budget` is the most candidates to simulate. Otherwise like `scan`.
    """
    policy = load_policy(config, baseline, ignore)
    options = options_for(policy, imports, env, root, glibc, cuda_driver, cuda_arch, progress, system)
    selection = parse_selection(platforms, python, extras, groups, default_groups, (), offline, no_cache)
    return fix_with(target, replace(options, selection=selection), policy, budget, project)[0]


def fix_with(
    target: StrPath | None,
    options: Options,
    policy: Policy,
    budget: int,
    project: StrPath | None = None,
    uses_project: bool = True,
    applies: bool = False,
    executes: bool = False,
) -> tuple[Plan, Applied | None]:
    """With `applies` this changes the target. With that or `executes`, it executes the target's code."""
    from libaudit.fixing import applying, planning
    from libaudit.scanning import listed_audits

    paths, options = _resolved(target, options)
    config = policy.config
    is_listed = bool(config.imports or config.entry_points) and not options.imports and not options.entries
    task = planning.Task(
        paths=paths,
        named=None if target is None else os.fspath(target),
        options=replace(options, with_inventory=False),
        audits_of=lambda s: listed_audits(s, config) if is_listed else [s.asked_for()],
        judged=lambda report: policy.apply(report, is_whole=False),
        one_process=is_listed,
        budget=budget,
        project=None if project is None else os.fspath(project),
        uses_project=uses_project,
        executes=executes,
    )
    if applies:
        return applying.apply(task)
    with planning.open_for_fixing(task) as opened, planning.planned(task, opened) as work:
        return work.plan, None


def explain_with(what: str, target: Targets, options: Options, policy: Policy) -> Explanation:
    from libaudit.queries.glossary import definition_of, is_only_a_word

    if not what.strip():
        raise UsageError("say what to explain: a library, module, distribution, symbol or rule")
    if is_only_a_word(what):
        nothing = Report(Target("", "", None, "word"), (), (), 0, 0)
        return Explanation(what, "word", nothing, definition=definition_of(what))
    paths, options = _resolved(target, replace(options, with_inventory=False))

    def explained() -> Explanation:
        from libaudit.audit.session import open_session
        from libaudit.queries.explain import Explainer

        with open_session(paths, options) as session:
            return Explainer(what.strip(), session).explain()

    explanation = recalled(Explanation, what.strip(), paths, options, explained)
    return replace(explanation, report=policy.apply(explanation.report, is_whole=False))


def options_for(
    policy: Policy,
    imports: Sequence[str] = (),
    env: Mapping[str, str | None] | None = None,
    root: StrPath | None = None,
    glibc: str | None = None,
    cuda_driver: str | None = None,
    cuda_arch: str | None = None,
    progress: Progress | None = None,
    system: str | None = None,
) -> Options:
    """What is given here wins over the configuration."""
    names, config = split_names(imports), policy.config
    if imports and not names:
        raise UsageError("the list of imports is empty")
    try:
        parse_assumptions(config.glibc, config.cuda_driver, config.cuda_arch, config.system)
    except UsageError as error:
        raise UsageError(f"{config.source}: {error}") from error
    if system is not None and root is not None:
        raise UsageError("--root and --system both say which system to audit for; give one")
    if system is None and glibc is None:
        system, glibc = config.system if root is None else None, config.glibc
    return Options(
        imports=names,
        overrides={**config.variables, **(env or {})},
        root=None if root is None else os.fspath(root),
        assumptions=parse_assumptions(
            glibc,
            config.cuda_driver if cuda_driver is None else cuda_driver,
            config.cuda_arch if cuda_arch is None else cuda_arch,
            system,
        ),
        progress=progress or (lambda step: None),
    )


def _resolved(target: Targets, options: Options) -> tuple[Sequence[str], Options]:
    paths, entries = resolve(_paths(target), options.root, options.overrides, options.selection)
    return paths, replace(options, entries=(*entries, *options.entries))


def _paths(target: Targets) -> list[str]:
    return (
        [os.fspath(target)]
        if isinstance(target, str | os.PathLike)
        else [os.fspath(path) for path in target or ()]
    )
