"""Spares the commonest calls a tenth of a second.

typer imports pydantic to convert values, even defaults. Without an option there is nothing to convert.
"""

from typing import Any

from typer.core import TyperCommand, TyperGroup


class QuickGroup(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        own = self.params, self.add_help_option
        if args and not args[0].startswith("-") and not ctx.resilient_parsing:
            self.params, self.add_help_option = [], False
        try:
            return super().parse_args(ctx, args)
        finally:
            self.params, self.add_help_option = own


class QuickCommand(TyperCommand):
    """For a command whose arguments are plain text, the last of them a list."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        *single, rest = (param.name for param in self.params if param.param_type_name == "argument")
        if ctx.resilient_parsing or len(args) < len(single) or any(arg.startswith("-") for arg in args):
            return super().parse_args(ctx, args)
        ctx.params.update(zip(single, args, strict=False))
        ctx.params[rest] = args[len(single) :]
        return []
