"""C++ runtimes, their releases and the two `std::string` ABIs."""

import bisect
import re
from collections.abc import Iterable

from libaudit.binaries.records import Binary
from libaudit.memo import remembered
from libaudit.wording import numbers_in

FILE_NAMES = {r"libstdc\+\+": "libstdc++", r"libc\+\+\.": "libc++", r"msvcp140[.-]": "Visual C++ runtime"}
# The first GCC release with each node, from the libstdc++ manual's "ABI Policy and Guidelines".
_GLIBCXX = {
    14: "4.5", 15: "4.6", 16: "4.6.1", 17: "4.7", 18: "4.8", 19: "4.8.3", 20: "4.9", 21: "5", 22: "6",
    23: "7", 24: "7.2", 25: "8", 26: "9", 27: "9.2", 28: "9.3", 29: "11", 30: "12", 31: "13", 32: "13.2",
    33: "14", 34: "15", 35: "16", 36: "16",
}  # fmt: skip
_CXXABI = {
    7: "4.8", 8: "4.9", 9: "5", 10: "6", 11: "7", 12: "9", 13: "11", 14: "13", 15: "14", 16: "16", 17: "16",
}  # fmt: skip
_LOCALE = "_ZNSt6locale7classicEv"
FACET_ID = "_ZNSt7num_putIcSt19ostreambuf_iteratorIcSt11char_traitsIcEEE2idE"
FACET_COUNTER = "_ZNKSt6locale2id5_M_idEv"
_STREAM_USE = ("_ZNSt6localeC1Ev", "_ZNSt8ios_baseC2Ev", _LOCALE)
ONCE_STATE, ONCE_PROXY = "_ZSt11__once_call", "__once_proxy"
EXCEPTION_SYMBOLS = frozenset({"__cxa_throw", "__gxx_personality_v0", "__cxa_begin_catch"})
# Members of std and __gnu_cxx, also as statics, tables, thunks and transactional clones; new and delete.
_STANDARD_NAME = re.compile(
    r"_Z(?:GTt|GV|T[VISTCHW]|T[hv]n?\d+_(?:n?\d+_)?)?Z?(?:N[rVKRO]*)?(?:S[tsabiod]|9__gnu_cxx|10__cxxabiv1)"
    r"|_Z(?:n[wa]|d[la])|__(?:once_proxy|gxx_personality_v0|dynamic_cast)$"
)


def is_standard(symbol: str) -> bool:
    """Whether the symbol is the C++ library's, whichever file holds a copy of it."""
    return _STANDARD_NAME.match(symbol) is not None


def is_libstdcxx(binary: Binary) -> bool:
    return "GLIBCXX_3.4" in binary.versions


def is_libcxx(binary: Binary) -> bool:
    return binary.defines("_ZNSt3__16locale7classicEv")


def leaks_libstdcxx(binary: Binary) -> bool:
    """X5: a static copy that exports its locale machinery, whose facet ids the process then shares."""
    return not is_libstdcxx(binary) and binary.defines(_LOCALE, FACET_ID)


def uses_streams(binary: Binary) -> bool:
    return not binary.symbols.undefined.isdisjoint(_STREAM_USE)


def gcc_release(version: str) -> str | None:
    """The oldest GCC whose libstdc++ has this version node. For wording only (X1)."""
    match = re.fullmatch(r"(GLIBCXX_3\.4|CXXABI_1\.3)\.(\d{1,4})", version)
    if match is None:
        return None
    table = _GLIBCXX if version.startswith("G") else _CXXABI
    return table.get(int(match[2])) or (
        f"{table[max(table)]} or later" if int(match[2]) > max(table) else None
    )


def newest(versions: Iterable[str], like: str = "GLIBCXX_3") -> str | None:
    """The highest version of the same series as `like`."""
    series = re.sub(r"[\d.]+$", "", like)
    numbered = [version for version in versions if re.fullmatch(re.escape(series) + r"[\d.]+", version)]
    return max(numbered, key=numbers_in, default=None)


def qualified_name(symbol: str) -> str | None:
    """The start of a mangled name, up to its ABI tag or its parameters, which both ABIs spell alike (X4)."""
    match = re.match(r"_Z(N[rVKRO]*)?", symbol)
    if match is None:
        return None
    end = match.end()
    while part := re.match(r"(\d{1,4})|[CD][0-3]|[a-z]{2}", symbol[end : end + 4]):
        end += part.end() + int(part[1] or 0)
        if not match[1]:
            break
    return symbol[:end] if end > match.end() else None


def namespace_of(symbol: str) -> str | None:
    """The outermost name, as it is mangled. None for C, and for `std`, which is abbreviated."""
    match = re.match(r"_Z(?:T[VIS])?N[rVKRO]*(\d{1,3})", symbol)
    return symbol[match.start(1) : match.end() + int(match[1])] if match else None


def count_in_namespace(binary: Binary, namespace: str) -> int:
    return sum(name.startswith((f"_ZN{namespace}", f"_ZNK{namespace}")) for name in binary.symbols.defined)


@remembered
def _mangled_names(binary: Binary) -> list[str]:
    return sorted(name for name in binary.symbols.defined if name.startswith("_Z"))


def other_abi_twin(symbol: str, provider: Binary) -> str | None:
    """The provider's definition of the same function for the other string ABI (X3)."""
    name = qualified_name(symbol)
    if name is None:
        return None
    is_new = "cxx11" in symbol
    names = _mangled_names(provider)
    start = bisect.bisect_left(names, name)
    for twin in names[start : bisect.bisect_left(names, name + "\x7f", start)]:
        if qualified_name(twin) == name and ("cxx11" in twin) != is_new:
            old, new = (twin, symbol) if is_new else (symbol, twin)
            if re.search("Ss|Sb|St4list", old[len(name) :]) or new.replace("B5cxx11", "") == old:
                return twin
    return None


def describe_release(binary: Binary | None) -> str:
    release = binary and gcc_release(newest(binary.versions) or "")
    return f"GCC {release}" if release else ""
