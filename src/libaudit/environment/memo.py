"""Remembers an answer about an environment for as long as the environment lives."""

from collections.abc import Callable
from functools import wraps
from typing import Concatenate, ParamSpec, TypeVar, cast

from libaudit.environment.model import Environment

Answer = TypeVar("Answer")
More = ParamSpec("More")


def per_environment(
    ask: Callable[Concatenate[Environment, More], Answer],
) -> Callable[Concatenate[Environment, More], Answer]:
    @wraps(ask)
    def remembered(environment: Environment, /, *more: More.args, **named: More.kwargs) -> Answer:
        question = (ask, *more, *named.items())
        if question not in environment.answers:
            environment.answers[question] = ask(environment, *more, **named)
        return cast(Answer, environment.answers[question])

    return remembered
