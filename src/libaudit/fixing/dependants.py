"""The packages that build on what a fix changes. A scan follows few of those that are pure Python."""

from collections.abc import Collection, Sequence

from libaudit.fixing.edits import Edit, Move
from libaudit.fixing.needs import needs_in
from libaudit.hosts.python.requests import top_level_modules
from libaudit.packages.distributions import Distribution
from libaudit.packages.environment import Environment
from libaudit.process.host import Host
from libaudit.process.run import Lack, Request


def reached_by(edits: Sequence[Edit], environment: Environment) -> Collection[Distribution]:
    """The moved packages and all that build on them. What happens at start-up reaches any native code."""
    keys = {edit.key for edit in edits if isinstance(edit, Move)}
    found = [package for package in environment.distributions if package.key in keys]
    if not all(isinstance(edit, Move) for edit in edits):
        return dict.fromkeys([*found, *(d for d in environment.files_by_owner if d.is_installed)])
    for package in found:
        users = [need.demand.by.key for need in needs_in(environment) if need.found is package]
        users += (d.key for d in environment.distributions if package.key in d.required_names())
        found += [d for d in environment.distributions if d.key in users and d not in found]
    return found


def new_lack(moves: Sequence[Move], before: Host, after: Host, broken: Collection[str]) -> Lack | None:
    """Of an import that worked, and would stop at a module or a name that is no longer there."""
    packages = reached_by(moves, before.environment)
    mains = (main.name for package in packages for main in top_level_modules(before.environment, package)[:1])
    for request in (Request(name) for name in mains if name not in broken):
        if (lacks := after.run([request]).lacks) and not before.run([request]).lacks:
            return lacks[0]
    return None
