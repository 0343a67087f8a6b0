"""The words with which each tool installs and removes packages in one environment."""

from collections import Counter
from collections.abc import Sequence

from libaudit import shell
from libaudit.packages.distributions import Distribution
from libaudit.packages.environment import Environment
from libaudit.packages.managers import Project, channel_of, conda_prefix, conda_tool
from libaudit.wording import dotted

_UV_PLATFORMS = {"glibc": "unknown-linux-gnu", "musl": "unknown-linux-musl"}
_UV_SYSTEMS = {"macos": "apple-darwin", "windows": "pc-windows-msvc"}
_UV_SPELLINGS = {"--force-reinstall": "--reinstall", "--no-cache-dir": "--no-cache"}


def wheel_command(environment: Environment, verb: str, options: Sequence[str], names: Sequence[str]) -> str:
    """`verb` and `options` are spelled as for pip."""
    python = environment.interpreter.command
    if python and not _prefers_uv(environment):
        has_pip = environment.distribution("pip") is not None
        words = [python, "-m", "pip", verb] if has_pip else ["pip", "--python", python, verb]
        return _joined(environment, [*words, *options], names)
    # Only uv can remove a package from a bare folder, which a later release has to replace.
    place = ["--python", python] if python else ["--target", _folder(environment)]
    if not python and verb == "install":
        place += _foreign_options(environment, builds=any("--no-binary" in option for option in options))
    spelled = (_UV_SPELLINGS.get(option, option) for option in options)
    return _joined(environment, ["uv", "pip", verb, *place, *spelled], names)


def _prefers_uv(environment: Environment) -> bool:
    installers = Counter(package.installer for package in environment.distributions)
    return environment.installer == "uv" or installers["uv"] > installers["pip"]


def _folder(environment: Environment) -> str:
    return next(iter(environment.import_path.sites), environment.path)


def _foreign_options(environment: Environment, builds: bool) -> list[str]:
    """Nothing in a folder tells an installer which Python and platform it is for."""
    platform, version = environment.platform, environment.interpreter.version
    system = _UV_SYSTEMS.get(platform.system) or _UV_PLATFORMS[platform.libc or "glibc"]
    return [
        *(["--python-version", dotted(version)] if version else []),
        *([] if environment.has_system else ["--python-platform", f"{platform.machine}-{system}"]),
        *([] if builds or environment.has_system else ["--only-binary", ":all:"]),
    ]


def conda_command(
    environment: Environment,
    verb: str,
    options: Sequence[str],
    specs: Sequence[str],
    channel: str | None = None,
) -> str:
    words = [conda_tool(environment), verb, "-p", conda_prefix(environment)]
    return _joined(environment, [*words, *(["-c", channel] if channel else []), *options], specs)


def channel_for(environment: Environment, package: Distribution | None) -> str | None:
    """The package's own channel, or for a new one that of Python."""
    known = package or environment.distribution("python")
    return channel_of(environment, known) if known and known.kind == "conda" else None


def project_command(
    environment: Environment, project: Project, verb: str, options: Sequence[str], names: Sequence[str]
) -> str:
    """`verb` is add, remove or, for pixi, reinstall."""
    place = {"uv": "--project", "poetry": "--directory", "pixi": "--manifest-path"}[project.tool]
    return _joined(environment, [project.tool, verb, place, project.folder, *options], names)


def _joined(environment: Environment, words: Sequence[str], names: Sequence[str]) -> str:
    """Names come from files, so they are quoted and cannot pass for options."""
    guard = ["--"] if any(name.startswith("-") for name in names) else []
    return shell.join(*map(environment.on_target, words), *guard, *names)
