"""The platforms that packages can be chosen for, by libaudit's names and by conda's."""

from libaudit.errors import UsageError
from libaudit.platforms import Platform
from libaudit.wording import did_you_mean

CONDA_SUBDIRS = {
    "linux-64": Platform("linux", "x86_64", "glibc"),
    "linux-aarch64": Platform("linux", "aarch64", "glibc"),
    "linux-ppc64le": Platform("linux", "ppc64le", "glibc"),
    "linux-s390x": Platform("linux", "s390x", "glibc"),
    "osx-64": Platform("macos", "x86_64"),
    "osx-arm64": Platform("macos", "aarch64"),
    "win-64": Platform("windows", "x86_64"),
    "win-arm64": Platform("windows", "aarch64"),
    "win-32": Platform("windows", "i686"),
}
_MUSL = [Platform("linux", machine, "musl") for machine in ("x86_64", "aarch64")]
NAMES = {str(platform): platform for platform in (*CONDA_SUBDIRS.values(), *_MUSL)}


def platform_named(text: str) -> Platform:
    name = text.strip().lower()
    if platform := CONDA_SUBDIRS.get(name) or NAMES.get(name.replace("arm64", "aarch64")):
        return platform
    hint = did_you_mean(name, NAMES) or f"; there are {', '.join(sorted(NAMES))}"
    raise UsageError(f"{text!r} is no platform{hint}")


def subdir_of(platform: Platform) -> str:
    if subdir := next((name for name, known in CONDA_SUBDIRS.items() if known == platform), None):
        return subdir
    raise UsageError(f"conda has no packages for {platform}")
