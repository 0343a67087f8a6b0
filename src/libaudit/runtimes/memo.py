"""Remembers an answer for as long as its binary lives."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar, cast

from libaudit.binaries.records import Binary

Answer = TypeVar("Answer")


def per_binary(ask: Callable[[Binary], Answer]) -> Callable[[Binary], Answer]:
    @wraps(ask)
    def remembered(binary: Binary) -> Answer:
        if ask not in binary.answers:
            binary.answers[ask] = ask(binary)
        return cast(Answer, binary.answers[ask])

    return remembered
