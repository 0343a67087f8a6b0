"""Commands as the shell of the machine that libaudit runs on reads them: sh, or cmd on Windows."""

import os
import shlex
from collections.abc import Mapping

_SPECIAL_TO_CMD = set(' \t&|<>^(),;=%!"')


def join(*words: str) -> str:
    return " ".join(map(_quoted, words))


def assignment(name: str, value: str | None) -> str:
    if os.name == "nt":
        return f'set "{name}={value or ""}"'
    return f"unset {name}" if value is None else f"export {name}={shlex.quote(value)}"


def python_program(python: str, program: str, variables: Mapping[str, str | None]) -> str:
    if os.name == "nt":
        return with_variables(join(python, "-c", program), variables)
    # In double quotes where they are safe, since Python's own single quotes would make a thicket.
    quoted = shlex.quote(program) if set(program) & set('"$`\\!') else f'"{program}"'
    return with_variables(f"{shlex.quote(python)} -c {quoted}", variables)


def with_variables(command: str, variables: Mapping[str, str | None]) -> str:
    if os.name == "nt":
        return " && ".join([*(assignment(*pair) for pair in variables.items()), command])
    return " ".join([*(f"{name}={shlex.quote(value or '')}" for name, value in variables.items()), command])


def _quoted(word: str) -> str:
    if os.name != "nt":
        return shlex.quote(word)
    return '"' + word.replace('"', '""') + '"' if not word or _SPECIAL_TO_CMD & set(word) else word
