"""How two files of one name compare."""

from libaudit.binaries.contents import sha256_of
from libaudit.binaries.records import Binary
from libaudit.memo import remembered
from libaudit.wording import library_stem

# Nothing made by one copy of these is handed to another.
_STATELESS = (
    "libquadmath",
    "libgfortran",
    "libgcc_s",
    "libz",
    "libm",
    "liblzma",
    "libbz2",
    "libzstd",
    "libsz",
    "libaec",
)
_LARGEST_HASHED = 2**26


@remembered
def _digest(binary: Binary) -> bytes | None:
    return sha256_of(binary.contents)


def are_alike(one: Binary, other: Binary) -> bool:
    """The same library, give or take the names and search paths that wheel repair rewrites."""
    if one.symbols.defined != other.symbols.defined or one.versions != other.versions:
        return False
    if swapped_dependencies(one, other):
        return False
    renamed_by_hash = library_stem(one.name) != one.name.partition(".")[0] and one.name == other.name
    if renamed_by_hash or one.size != other.size:
        return renamed_by_hash
    return one.size > _LARGEST_HASHED or _digest(one) == _digest(other)


def swapped_dependencies(one: Binary, other: Binary) -> list[tuple[str, str]]:
    """The pairs of differently named copies of one library that the two link to."""
    theirs = {library_stem(need.name): need.name for need in other.needs}
    pairs = ((library_stem(need.name), need.name) for need in one.needs)
    return [
        (name, theirs[stem])
        for stem, name in pairs
        if theirs.get(stem, name) != name and stem not in _STATELESS
    ]
