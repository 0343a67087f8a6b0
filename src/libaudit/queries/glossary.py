"""The words of the field that reports use, from glossary.md."""

import re
from functools import cache
from pathlib import Path


@cache
def glossary() -> dict[str, str]:
    """Each spelling of a heading, with its entry in Markdown."""
    entries = re.split(r"(?m)^(?=# )", Path(__file__).with_name("glossary.md").read_text("utf-8"))
    return {
        word: entry.strip() + "\n"
        for entry in entries
        for word in entry.partition("\n")[0][2:].split(", ")
        if word
    }


def definition_of(word: str) -> str | None:
    def plain(text: str) -> str:
        return re.sub(r"[-_ $@]", "", text).lower()

    return next((entry for known, entry in glossary().items() if plain(known) == plain(word)), None)


def is_only_a_word(word: str) -> bool:
    """Spelled as no module or distribution is, so that no environment has to be read to answer."""
    return word in glossary() and not re.fullmatch(r"[a-z-]+", word)
