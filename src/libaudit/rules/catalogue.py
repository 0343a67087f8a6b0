"""The rules' pages: written once, in pages/, for `libaudit rules`, the docs and SARIF."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

from libaudit.errors import UsageError
from libaudit.wording import did_you_mean

_FAMILIES = ("load", "openmp", "cxx", "mpi", "cuda")


@dataclass(frozen=True)
class Rule:
    id: str
    summary: str
    text: str
    """The whole page, in Markdown."""


@cache
def catalogue() -> dict[str, Rule]:
    def place(page: Path) -> tuple[int, str]:
        family = page.stem.partition("-")[0]
        return _FAMILIES.index(family) if family in _FAMILIES else len(_FAMILIES), page.stem

    pages = sorted(Path(__file__).with_name("pages").glob("*.md"), key=place)
    texts = {page.stem: page.read_text("utf-8") for page in pages}
    return {name: Rule(name, " ".join(text.split("\n\n")[1].split()), text) for name, text in texts.items()}


def rule_named(name: str) -> Rule:
    rule = catalogue().get(name.strip().lower().replace("_", "-"))
    if rule is None:
        raise UsageError(
            f"there is no rule {name!r}{did_you_mean(name, catalogue()) or '; see `libaudit rules`'}"
        )
    return rule
