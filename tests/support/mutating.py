"""Seeded damage to bytes, text and JSON. LIBAUDIT_FUZZ multiplies how many cases `outcomes` tries."""

import os
import random
import re
import traceback
from collections import Counter

import libaudit

VALUES = [None, 0, -1, 1.5, True, "", "..", "/", "\0", "\ud800", "sha256:", [], {}, [None], [[]], {"a": 1}]
WORDS = ['""', "[]", "{}", "[[]]", '[""]', "0", "-1", "1e999", "9" * 30, "true", "None", "*", "é[/]", '"\\0"']
_TOKEN = re.compile(r""""[^"\n]*"|'[^'\n]*'|\[[^][\n]*\]|\{[^{}\n]*\}|\w+""")


def flipped(random, data):
    data = bytearray(data)
    for _ in range(random.choice([1, 1, 2, 8])):
        at = random.randrange(len(data.rstrip(b"\0")) or 1)
        size = random.choice([1, 1, 4, 64])
        data[at : at + size] = random.choice([random.randbytes(size), b"\xff" * size, bytes(size), b""])
    return bytes(data[: random.randrange(len(data) + 1)] if random.random() < 0.1 else data)


def with_odd_value(random, document):
    if not isinstance(document, dict | list) or not document or random.random() < 0.2:
        return random.choice(VALUES)
    key = random.choice(list(document) if isinstance(document, dict) else range(len(document)))
    document[key] = with_odd_value(random, document[key])
    return document


def garbled(random, text):
    """Most of the results still parse, so that the code behind the parser is reached."""
    for _ in range(random.choice([1, 1, 2, 3])):
        lines, tokens = text.splitlines(keepends=True), list(_TOKEN.finditer(text))
        if not tokens:
            break
        if random.random() < 0.3:
            lines[random.randrange(len(lines))] = random.choice(["", "", random.choice(lines)])
            text = "".join(lines)
        else:
            old, new = random.choice(tokens), random.choice([random.choice(WORDS), random.choice(tokens)[0]])
            text = text[: old.start()] + new + text[old.end() :]
    return text


def outcomes(attempt, count):
    """Counts how often `attempt(random)` returns or refuses. Any other exception fails the test."""
    counts, crashes = Counter(), {}
    for seed in range(count * int(os.environ.get("LIBAUDIT_FUZZ", "1"))):
        try:
            attempt(random.Random(seed))
            counts["read"] += 1
        except libaudit.LibauditError:
            counts["refused"] += 1
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            story = "".join(traceback.format_exception(error, limit=-4, chain=False))
            crashes.setdefault((place.filename, place.lineno), f"seed {seed}: {story}")
    assert not crashes, "\n".join(crashes.values())
    return counts
