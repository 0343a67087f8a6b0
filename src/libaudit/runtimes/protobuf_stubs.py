"""The Python modules that protoc generates, and whether the installed protobuf accepts them."""

import os
import re
from typing import NamedTuple

from libaudit.binaries.contents import find_text
from libaudit.binaries.records import Binary
from libaudit.memo import remembered
from libaudit.packages.distributions import Distribution
from libaudit.packages.environment import Environment

SUFFIX = "_pb2.py"
_MAKES_DESCRIPTORS = re.compile(r"\n\w+ = _descriptor\.(?:Enum)?Descriptor\(")
_ASKS_FOR = re.compile(r"\.ValidateProtobufRuntimeVersion\(\s*[\w.]+" + r",\s*(\d{1,9})" * 3)
_OWN_NUMBERS = re.compile(r"\n(?:OSS_)?(?:MAJOR|MINOR|PATCH) = (\d{1,9})")


class TooOld(NamedTuple):
    """protoc before 3.19 makes descriptors by hand, which the native back end refuses from 4.21 on."""

    back_end: Binary
    says: str


class TooNew(NamedTuple):
    """From 5.27 on, generated code asks for a runtime of at least its own release."""

    checker: str
    asked: tuple[int, ...]


@remembered
def misfit_of(environment: Environment, path: str) -> TooOld | TooNew | None:
    source = environment.files.read_source(path)
    if _MAKES_DESCRIPTORS.search(source):
        return _strict_back_end(environment)
    if (asks := _ASKS_FOR.search(source)) and (checker := _checker(environment)):
        own = tuple(map(int, _OWN_NUMBERS.findall(environment.files.read_source(checker))))
        asked = tuple(map(int, asks.groups()))
        return TooNew(checker, asked) if len(own) == len(asked) and own < asked else None
    return None


def has_a_misfit(environment: Environment, package: Distribution) -> bool:
    paths = (os.path.join(package.base, name) for name in package.files if name.endswith(SUFFIX))
    return any(misfit_of(environment, path) for path in paths)


@remembered
def _strict_back_end(environment: Environment) -> TooOld | None:
    for file in environment.native_files:
        if file.package[:1] == ("google",) and os.path.basename(file.path).startswith("_message."):
            binary = environment.store.get(file.path)
            if binary and (says := find_text(binary, rb"Descriptors cannot (?:not )?be created directly")):
                return TooOld(binary, says)
    return None


@remembered
def _checker(environment: Environment) -> str | None:
    folders = environment.import_path.folders
    paths = (os.path.join(folder, "google", "protobuf", "runtime_version.py") for folder in folders)
    return next(filter(environment.files.is_file, paths), None)
