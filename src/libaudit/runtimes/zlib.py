"""zlib, the library that is most often copied in, and which of its releases can work on one stream."""

import re
from collections.abc import Iterable

from libaudit.binaries.contents import find_text, texts_present
from libaudit.binaries.records import Binary
from libaudit.memo import remembered

_NAME = re.compile(
    r"(in|de)flate|gz|crc32|adler32|(un)?compress|zlib|zError|z_errmsg|zc(alloc|free)|_tr_|_(dist|length)_code"
    r"|get_crc_table"
)
_ON_A_STREAM = re.compile(r"(in|de)flate([A-Z][^_]*_?)?|gz[a-z]\w*")
# 1.2.9 put a check of their owner into the states, and 1.3.2 made the one for deflate larger.
_ONE_LAYOUT = frozenset({"1.2.9", "1.2.10", "1.2.11", "1.2.12", "1.2.13", "1.3", "1.3.1"})


@remembered
def release(binary: Binary) -> str | None:
    """Of the zlib that it is or holds."""
    found = find_text(binary, rb" inflate (\d[\w.-]*) Copyright") if binary.defines("inflate") else None
    return f"{found} (zlib-ng)" if found and texts_present(binary, "zlib-ng") else found


def share_layout(one: Binary, other: Binary) -> bool:
    """Whether each can work on a stream that the other has set up."""
    releases = {release(one), release(other)}
    return None not in releases and (len(releases) == 1 or releases <= _ONE_LAYOUT)


def are_its_names(names: Iterable[str]) -> bool:
    return all(map(_NAME.match, names))


def work_on_streams(names: Iterable[str]) -> bool:
    return any(map(_ON_A_STREAM.fullmatch, names))
