"""Remembers an answer for as long as its binary lives."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar
from weakref import WeakKeyDictionary

from libaudit.binaries.records import Binary

Answer = TypeVar("Answer")


def per_binary(ask: Callable[[Binary], Answer]) -> Callable[[Binary], Answer]:
    """The answer must not refer to the binary, or neither would ever be freed."""
    answers: WeakKeyDictionary[Binary, Answer] = WeakKeyDictionary()

    @wraps(ask)
    def remembered(binary: Binary) -> Answer:
        if binary not in answers:
            answers[binary] = ask(binary)
        return answers[binary]

    return remembered
