"""Runs uv, which brings the user's indexes, credentials, proxies and cache."""

import json
import os
import re
import sys
from collections.abc import Sequence
from typing import NamedTuple

from libaudit.fetching.base import NEWEST_GLIBC, Destination, Fetcher, FetchError, Unresolvable, macos_release
from libaudit.fetching.child import run_engine
from libaudit.fetching.settings import is_set, toml_lines, uv_settings
from libaudit.loader.system import host_platform
from libaudit.wording import dotted

_KNOWN_GLIBCS = (17, 28, *range(31, 41))
_SYSTEMS = {"windows": "pc-windows-msvc", "macos": "apple-darwin", "linux": "unknown-linux-musl"}
# These would choose another interpreter, other packages or a build, or contradict an option given here.
_OVERRULED = re.compile(
    r"UV_(PYTHON|SYSTEM_PYTHON|(NO_)?MANAGED_PYTHON|NO_BINARY.*|NO_BUILD.*|COMPILE_BYTECODE|LINK_MODE|"
    r"LOCKED|FROZEN|PROJECT|WORKING_DIR.*|NO_CACHE|NO_CONFIG|CONFIG_FILE|NO_PROGRESS|OVERRIDE|NO_VERIFY_HASHES|REQUIRE_HASHES|(NO_)?DEV|NO_(DEFAULT_)?GROUPS?"
    r"|NO_SOURCES|NO_EDITABLE)|RUST_LOG"
)


class Release(NamedTuple):
    name: str
    version: str


def run_uv(command: str, arguments: Sequence[str], fetcher: Fetcher) -> str:
    """Its standard output. Raises FetchError with uv's own account."""
    from uv import find_uv_bin

    variables = {name: value for name, value in os.environ.items() if not _OVERRULED.fullmatch(name)}
    variables = variables | {"MACOSX_DEPLOYMENT_TARGET": dotted(macos_release()), "UV_NO_WRAP": "1"}
    # Staged files are links into the cache, so even a throwaway one has to outlast uv.
    if fetcher.no_cache or is_set("UV_NO_CACHE"):
        variables["UV_CACHE_DIR"] = os.path.join(fetcher.scratch.folder, "uv-cache")
    # uv runs the interpreter that it finds, which must not be the project's.
    options = ["--python", sys.executable, "--no-python-downloads", "--color", "never"]
    options += ["--config-file", fetcher.saved("uv.toml", toml_lines(uv_settings(fetcher.project or ".")))]
    options += [*fetcher.indexes, *["--offline"] * fetcher.offline]
    done = run_engine([find_uv_bin(), *command.split(), *options, *arguments], variables, fetcher)
    if done.returncode:
        raise _failure(done.stderr)
    return done.stdout


def _failure(said: str) -> FetchError:
    account = " ".join(said[max(said.find("error: "), 0) :].removeprefix("error: ").split())
    account = account.replace(" cause: ", ": ")
    # uv also finds no solution where it could not look.
    is_blind = re.search(
        r"network was disabled|not found in the cache|40[13] (Unauthorized|Forbidden)", account
    )
    kind = Unresolvable if "No solution found" in account and not is_blind else FetchError
    return kind(f"uv: {account or 'ended without a word'}")


def pip_install(
    arguments: Sequence[str], prefix: str, destination: Destination, fetcher: Fetcher
) -> list[Release]:
    """What it installed, or would with `--dry-run`. No argument may be editable: uv builds those anyway."""
    options = ["--prefix", prefix, "--no-build", "--no-compile-bytecode", "--output-format", "json"]
    # A hard link cannot cross file systems, and the temporary folder often is one of its own.
    options += ["--link-mode", "hardlink" if sys.platform == "win32" else "symlink"]
    options += ["--python-version", dotted(destination.full_python), *_platform_option(destination)]
    changes = json.loads(run_uv("pip install", [*options, *arguments], fetcher))["changes"]
    return [Release(c["name"], c.get("version") or "") for c in changes if c["action"] != "uninstalled"]


def glibc_for_wheels(destination: Destination) -> tuple[int, int]:
    """The newest release that uv can choose wheels for, and that the destination has."""
    has = (destination.glibc or NEWEST_GLIBC)[1]
    return 2, max((minor for minor in _KNOWN_GLIBCS if minor <= has), default=_KNOWN_GLIBCS[0])


def _platform_option(destination: Destination) -> list[str]:
    platform = destination.platform
    if platform.system == "linux" and platform.machine not in ("x86_64", "aarch64"):
        if platform != host_platform():
            raise FetchError(f"uv can choose wheels for {platform} only on such a machine")
        return []
    system = _SYSTEMS[platform.system]
    if platform.libc == "glibc":
        system = f"manylinux_2_{glibc_for_wheels(destination)[1]}"
    return ["--python-platform", f"{platform.machine}-{system}"]
