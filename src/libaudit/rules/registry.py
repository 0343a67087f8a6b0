"""Finds the rules in their families' folders."""

import importlib
import pkgutil
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from libaudit.errors import UsageError
from libaudit.wording import did_you_mean

if TYPE_CHECKING:  # reading the settings must not bring in the loaders
    from libaudit.rules.rule import Rule

_FAMILIES = ("loading", "openmp", "cxx", "mpi", "cuda")
"""These come first, in this order."""


@cache
def catalogue() -> dict[str, "Rule"]:
    found = []
    for family in pkgutil.iter_modules([str(Path(__file__).parent)]):
        folder = Path(__file__).with_name(family.name)
        if family.ispkg:
            for module in pkgutil.iter_modules([str(folder)]):
                rule = getattr(
                    importlib.import_module(f"{__package__}.{family.name}.{module.name}"), "RULE", None
                )
                found += [replace(rule, folder=folder)] if rule else []

    def place(rule: "Rule") -> tuple[int, str]:
        return (*_FAMILIES, rule.folder.name).index(rule.folder.name), rule.id

    return {rule.id: rule for rule in sorted(found, key=place)}


def rule_named(name: str) -> "Rule":
    rule = catalogue().get(name.strip().lower().replace("_", "-"))
    if rule is None:
        raise UsageError(
            f"there is no rule {name!r}{did_you_mean(name, catalogue()) or '; see `libaudit rules`'}"
        )
    return rule
