"""What the text of a statement shows without a parser: the names that it uses, and those that it binds."""

import re
from functools import lru_cache
from sys import intern

_NOT_CODE = re.compile(r"""#.*|"[^"\\\n{]*+(?:\\.[^"\\\n{]*+)*+"|'[^'\\\n{]*+(?:\\.[^'\\\n{]*+)*+'""")
_ONLY_NAMES = "".join(c if c.isalnum() or c in "_." else " " for c in map(chr, range(128)))
_TARGETS = re.compile(
    r"(?m)^[ \t]*+(?:(?:async +)?(?:def|class) (\w+)|([\w, ()*\[\]]+?) *(?::[^=\n]+)?[-+|*/&]?=(?!=))"
)
_BOUND_ELSEWHERE = (
    ("for ", re.compile(r"for (?<!\wfor )([\w, ()]+?) in\b")),
    ("as ", re.compile(r"as (?<!\was )(\w+)")),
    (":=", re.compile(r"\b(\w++) *:=")),
    ("[\n", re.compile(r"\n[ \t]++(\w++): [\w.]++\[\n")),
    ("=", re.compile(r"= *(\w++) *(?==[^=])")),
)
_WORD = re.compile(r"\w+")
_GLOBAL = re.compile(r"global +([\w, ]+)")
_ONE_TARGET = re.compile(r"(\w+)(?:: [\w\[\]., |]+)? = ")
_TARGET_OF_A_LATER_LINE = re.compile(r"(\w+) *(?::.*[(\[,|\\]|\\) *(?:#.*)?$")
_ACTS = tuple(
    (word, re.compile(word + rest).search)
    for word, rest in {
        "import": r"(?:\b|_module|__)",
        "global ": "",
        "exec": r"(?:\(|_module)",
        "dlopen": "",
        "DLL": "",
        "oad": r"(?:(?<=[lL]oad)_?[lL]ibrary|(?<=ModuleLoad)FromFile)",
        "globals": r"(?<![\s\S]globals)\(\)\[",  # at the start, where it sets a name that no text shows
        "putenv": "",
        "entry_points": r"\(",
        "environ": r"(?:\.(?:setd|upd|pop)|\[[^\n]*\] *\+?=[^=])",
        "sys": r"\.(?:path|meta_path|modules\[[^\n]*\] *=[^=])",
    }.items()
)
"""A search for each, since `re` is ten times as quick with a fixed start as with alternatives."""
_CALLED = re.compile(r"\(([\w.]++)")
_THREE_PARTS = re.compile(r"\.\w++\.\w")
_LENGTH_WITH_CALLS = 200
_MOST_LEADS = 8
_OPENING_WORDS = (
    "CDLL", "cdll", "dlopen", "LoadLibrary", "find_library", "WinDLL", "windll", "PyDLL", "dll_directory",
    ".load_library(", ".load_op_library(",
)  # fmt: skip
_PARTS_OF_OPENING_WORDS = ("DLL", "dll", "dlopen", "ibrary")
_BLOCKS = ("if ", "try", "for ", "with ", "while ", "match ")


@lru_cache(maxsize=2**6)
def code_in(text: str) -> str:
    """Without comments and plain strings."""
    return _NOT_CODE.sub("", text) if '"' in text or "#" in text or "'" in text else text


def bracket_depth(code: str) -> int:
    return sum(map(code.count, "([{")) - sum(map(code.count, ")]}"))


def names_in(code: str) -> set[str]:
    """Each with its attributes, as in `os.path.join`. Numbers and keywords are among them."""
    return set(code.translate(_ONLY_NAMES).split())


def names_called_in(text: str) -> list[str]:
    """In order. The text is searched backwards, where each starts with a bracket."""
    return [name[::-1] for name in reversed(_CALLED.findall(text[::-1])) if name[-1] not in ".0123456789"]


def leads_in(text: str) -> tuple[str, ...]:
    """The first names that are called, and those that may be a lazy package's submodule, as `np.random`."""
    called = names_called_in(text[:_LENGTH_WITH_CALLS])[:2] if "(" in text else []
    return (*map(intern, called), *(_members_in(text, 3) if _THREE_PARTS.search(text) else ()))


def leads_in_header(decorators: str, bases: str) -> tuple[str, ...]:
    """What a definition may take from a lazy package."""
    found = _members_in(decorators, 3) if _THREE_PARTS.search(decorators) else ()
    return found + _members_in(bases, 2) if "." in bases else found


def _members_in(text: str, fewest_parts: int) -> tuple[str, ...]:
    parts = (name.split(".") for name in names_in(code_in(text)))
    members = {f"{part[0]}.{part[1]}" for part in parts if len(part) >= fewest_parts and part[0]}
    return tuple(map(intern, sorted(members)[:_MOST_LEADS]))


def acts_plainly(text: str) -> bool:
    """Whether its code has a word that imports, loads or changes the process."""
    for word, search in _ACTS:
        found = word in text and search(text)
        while found:
            end = text.find("\n", found.end()) + 1 or len(text)
            start = text.rfind("\n", 1, found.start())
            if search(_NOT_CODE.sub("", text[max(start, 0) : end])):
                return True
            found = search(text, end)
    return False


def computes_import(text: str) -> bool:
    return "import_module(" in text or "__import__(" in text


def opens_libraries(text: str) -> bool:
    return any(map(text.__contains__, _PARTS_OF_OPENING_WORDS)) and any(
        map(text.__contains__, _OPENING_WORDS)
    )


def names_declared_global(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(_WORD.findall(" ".join(_GLOBAL.findall(text)))))


def names_bound_in(text: str) -> tuple[str, ...]:
    """And perhaps more."""
    is_block = text.startswith(_BLOCKS) or (";" in text and ";" in code_in(text))
    code = code_in(text) if is_block else text.partition("\n")[0]
    if not is_block and not text.startswith(("(", "[")):
        if "=" not in code:
            return (intern(later[1]),) if (later := _TARGET_OF_A_LATER_LINE.match(code)) else ()
        if (only := _ONE_TARGET.match(code)) and "=" not in code[only.end() :]:
            return (intern(only[1]),)
        code = code_in(code)
    lines = code.replace(";", "\n").replace(": ", ":\n") if is_block else code
    found = list(map(" ".join, _TARGETS.findall(lines)))
    for sign, pattern in _BOUND_ELSEWHERE:
        found += pattern.findall(lines) if sign in lines else ()
    if is_block:
        found += map(" ".join, _TARGETS.findall(code)) if lines != code else ()
    elif code.startswith(("(", "[")):
        found.append(code_in(text).partition("=")[0])
    return tuple(map(intern, dict.fromkeys(_WORD.findall(" ".join(found)))))
