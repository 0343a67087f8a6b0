"""The rules' pages for the terminal, for programs and for the manual."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from libaudit.reports.json_report import SCHEMA_VERSION, dumps
from libaudit.reports.terminal import Page, Screen

if TYPE_CHECKING:
    from libaudit.rules.rule import Rule


def render_rule(rule: "Rule", screen: Screen) -> str:
    page = Page(screen)
    add_rule_page(page, rule.text)
    return page.render().rstrip("\n") + "\n"


def render_catalogue(rules: Sequence["Rule"], screen: Screen) -> str:
    page = Page(screen)
    width = max(len(rule.id) for rule in rules) + 2
    for rule in rules:
        page.paragraph((f"{rule.id:{width}}", "bold"), rule.summary.replace("`", ""))
    return page.render()


def render_json(rules: Sequence["Rule"]) -> str:
    return dumps(
        {
            "schema": SCHEMA_VERSION,
            "rules": [{"id": rule.id, "summary": rule.summary, "text": rule.text} for rule in rules],
        }
    )


def render_manual(rules: Sequence["Rule"]) -> str:
    index = "".join(f"| [`{rule.id}`](#{rule.id}) | {rule.summary} |\n" for rule in rules)
    pages = (re.sub(r"(?m)^(#+ )", r"#\1", rule.text) for rule in rules)
    origin = "<!-- Made from src/libaudit/rules by: libaudit rules --format markdown -o docs/rules.md -->"
    return "\n".join([f"# Rules\n\n{origin}\n\n| Rule | Finds |\n| --- | --- |\n{index}", *pages])


def add_rule_page(page: Page, markdown: str) -> None:
    for position, part in enumerate(markdown.split("```")):
        for block in [] if position % 2 else filter(None, part.strip().split("\n\n")):
            if block.startswith("#"):
                page.line((block.lstrip("# "), "bold"))
                continue
            for item in block.removeprefix("- ").split("\n- "):
                page.paragraph("  - " if block.startswith("- ") else "  ", " ".join(item.split()))
            page.line()
        if position % 2:
            for line in [*part.splitlines()[1:], ""]:
                page.line((f"    {line}".rstrip(), "cyan"))
