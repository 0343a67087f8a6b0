"""Remembers an answer for as long as the binary, environment or run that it is about lives."""

from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, TypeVar, cast


class KeepsAnswers(Protocol):
    @property
    def answers(self) -> dict[object, object]: ...


Subject = TypeVar("Subject", bound=KeepsAnswers)
Answer = TypeVar("Answer")
More = ParamSpec("More")


def remembered(
    ask: Callable[Concatenate[Subject, More], Answer],
) -> Callable[Concatenate[Subject, More], Answer]:
    name = f"{ask.__module__}.{ask.__qualname__}"  # not the function, so that answers stay plain data

    @wraps(ask)
    def ask_once(subject: Subject, /, *more: More.args, **named: More.kwargs) -> Answer:
        question = (name, *more, *named.items()) if more or named else name
        if question not in subject.answers:
            subject.answers[question] = ask(subject, *more, **named)
        return cast(Answer, subject.answers[question])

    return ask_once


class kept(Generic[Answer]):
    """`functools.cached_property` without the lock that it takes in Python 3.11, for the hottest paths."""

    def __init__(self, compute: Callable[[Any], Answer]) -> None:
        self._compute = compute

    def __get__(self, holder: object, kind: object = None) -> Answer:
        answer = self._compute(holder)
        setattr(holder, self._compute.__name__, answer)
        return answer
