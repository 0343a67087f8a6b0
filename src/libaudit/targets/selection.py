"""What the user wants taken from a lock or requirements file, or added to an environment."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from libaudit.errors import UsageError
from libaudit.fetching.platform_names import platform_named
from libaudit.platforms import Platform
from libaudit.wording import canonical_name, numbers_in


@dataclass(frozen=True)
class Selection:
    platforms: tuple[Platform, ...] = ()
    """An open target has at most one."""
    python: tuple[int, ...] | None = None
    extras: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    default_groups: bool = True
    additions: tuple[str, ...] = ()
    """The requirements of `--with`."""
    offline: bool = False
    no_cache: bool = False

    @property
    def lock_options(self) -> list[str]:
        """Those given that only a lock or requirements file can answer."""
        given = {
            "--platform": self.platforms,
            "--python": self.python,
            "--extra": self.extras,
            "--group": self.groups,
            "--no-default-groups": not self.default_groups,
        }
        return [option for option, value in given.items() if value]


def parse_selection(
    platforms: Sequence[str] | None = None,
    python: str | None = None,
    extras: Sequence[str] | None = None,
    groups: Sequence[str] | None = None,
    default_groups: bool = True,
    additions: Sequence[str] | None = None,
    offline: bool = False,
    no_cache: bool = False,
) -> Selection:
    if python is not None and not re.fullmatch(r"3\.([7-9]|[1-9]\d)(\.\d{1,2})?", python.strip()):
        raise UsageError(f"--python takes a version of CPython from 3.7 on, such as 3.12, not {python!r}")
    wanted = [additions] if isinstance(additions, str) else list(additions or ())
    if not all(map(str.strip, wanted)):
        raise UsageError("--with needs a requirement, such as numpy==2.2.6")
    return Selection(
        platforms=tuple(dict.fromkeys(map(platform_named, _split(platforms)))),
        python=numbers_in(python) if python else None,
        extras=tuple(dict.fromkeys(map(canonical_name, _split(extras)))),
        groups=tuple(dict.fromkeys(map(canonical_name, _split(groups)))),
        default_groups=default_groups,
        additions=tuple(map(str.strip, wanted)),
        offline=offline,
        no_cache=no_cache,
    )


def _split(given: Sequence[str] | None) -> list[str]:
    texts = [given] if isinstance(given, str) else given or ()
    return [name.strip() for text in texts for name in text.split(",") if name.strip()]
