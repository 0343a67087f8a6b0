"""The changes that a plan is made of."""

import os
from dataclasses import dataclass
from typing import Literal

from libaudit.packages.distributions import Distribution
from libaudit.packages.environment import Environment
from libaudit.wording import canonical_name, listed

Kind = Literal["wheel", "conda"]


@dataclass(frozen=True)
class Move:
    """Installs one release, afresh if it is there already, or removes one package. Nothing goes with it."""

    name: str
    kind: Kind
    version: str | None
    """None removes it."""
    build: str | None = None
    adds_on: tuple[int, ...] = ()
    """The platforms that get it even if they lack the package."""
    stands_alone: bool = False
    """Nothing requires it, so a project has to ask for it, and then every platform gets it."""

    @property
    def key(self) -> str:
        return canonical_name(self.name)

    @property
    def place(self) -> tuple[str, Kind]:
        """A later move of the same place makes an earlier one idle."""
        return self.key, self.kind

    @property
    def pin(self) -> str:
        if self.kind == "wheel":
            return f"{self.name}=={self.version}"
        return "=".join(filter(None, [self.name, self.version, self.build]))

    @property
    def match_spec(self) -> str:
        """Exactly this conda package, as rattler takes it."""
        return f"{self.name} =={self.version} {self.build or '*'}"

    def replaces(self, environment: Environment) -> Distribution | None:
        return installed(environment, self.key, self.kind)


@dataclass(frozen=True)
class LastingPreload:
    paths: tuple[str, ...]
    """Host paths in one folder, in the order of loading."""
    is_global: bool


@dataclass(frozen=True)
class LastingVariable:
    name: str
    value: str | None


StartUp = LastingPreload | LastingVariable
Edit = Move | StartUp


def installed(environment: Environment, key: str, kind: Kind) -> Distribution | None:
    return next((d for d in environment.distributions if d.kind == kind and d.key == key), None)


def kind_of(package: Distribution) -> Kind:
    return "conda" if package.kind == "conda" else "wheel"


def describe(edit: Edit) -> str:
    if isinstance(edit, LastingPreload):
        return f"a {'global ' * edit.is_global}preload of {listed(map(os.path.basename, edit.paths))}"
    if isinstance(edit, LastingVariable):
        return f"no {edit.name}" if edit.value is None else f"{edit.name}={edit.value}"
    return (
        " ".join(filter(None, [edit.name, edit.version, edit.build])) if edit.version else f"no {edit.name}"
    )


def again(package: Distribution) -> Move:
    return Move(package.name, kind_of(package), package.version or "0", package.build)


def away(package: Distribution) -> Move:
    return Move(package.name, kind_of(package), None)
