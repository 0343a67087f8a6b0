"""`packaging`'s versions and requirements, by which code decides whether to import another package."""

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import InvalidVersion, Version

from libaudit.hosts.python.evaluator.models.registry import models
from libaudit.hosts.python.evaluator.state import Evaluator
from libaudit.hosts.python.evaluator.values import UNKNOWN, Instance, Namespace, Ref, SetOf, Value

_LONGEST = 100
_MARKS = ("InvalidVersion", "VERSION_PATTERN", "_cmpkey")
_REAL = "the real one"
_SPECIFIERS = "packaging.specifiers.SpecifierSet"
_REQUIREMENT = "packaging.requirements.Requirement"


def is_vendored(namespace: Namespace, name: str) -> bool:
    """Whether it is of a copy of `packaging.version`, such as pandas and scikit-learn have."""
    return name in ("Version", "parse") and all(map(namespace.has, (name, *_MARKS)))


def _is_short_text(value: Value) -> bool:
    return isinstance(value, str) and len(value) < _LONGEST


@models("packaging.version.Version", "packaging.version.parse")
def _release(ev: Evaluator, text: Value) -> Value:
    try:
        return Version(text) if _is_short_text(text) else UNKNOWN
    except InvalidVersion:
        return UNKNOWN


@models(_SPECIFIERS)
def _specifiers(ev: Evaluator, text: Value = "") -> Value:
    try:
        return _holding(SpecifierSet(text)) if _is_short_text(text) else UNKNOWN
    except InvalidSpecifier:
        return UNKNOWN


def _holding(specifiers: SpecifierSet) -> Instance:
    return Instance(Ref(_SPECIFIERS), {_REAL: specifiers}, is_open=True)


@models(_REQUIREMENT)
def _requirement(ev: Evaluator, text: Value) -> Value:
    if not _is_short_text(text):
        return UNKNOWN
    try:
        wanted = Requirement(text)
    except InvalidRequirement:
        return UNKNOWN
    facts = {
        "name": wanted.name,
        "extras": SetOf(sorted(wanted.extras)),
        "url": wanted.url,
        "specifier": _holding(wanted.specifier),
        "marker": wanted.marker and UNKNOWN,
    }
    return Instance(Ref(_REQUIREMENT), facts, is_open=True)


@models(f"{_SPECIFIERS}.contains", f"{_SPECIFIERS}.__contains__")
def _contains(ev: Evaluator, holder: Instance, item: Value, prereleases: Value = None) -> Value:
    """Releases of `packaging` differ on whether a pre-release counts unasked."""
    release = item if isinstance(item, Version) else _release(ev, item)
    real = holder.attributes.get(_REAL)
    if real is None or release is UNKNOWN or (release.is_prerelease and prereleases is not True):
        return UNKNOWN
    return real.contains(release, prereleases=True)


models(f"{_SPECIFIERS}.__len__")(
    lambda ev, holder: len(holder.attributes[_REAL]) if _REAL in holder.attributes else UNKNOWN
)
