"""`pyproject.toml` and `pixi.toml`, edited with their comments and layout kept."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from libaudit.errors import TargetError
from libaudit.fixing.edits import Kind
from libaudit.fixing.needs import pin
from libaudit.fixing.projects.documents import Applies, Document, Wish, rewritten, wish_for
from libaudit.packages.demands import Demand
from libaudit.wording import canonical_name, dotted, numbers_in


class TomlDocument(Document):
    def tree(self) -> Any:
        try:
            return tomlkit.parse(self.text)
        except (TOMLKitError, RecursionError) as error:
            raise TargetError(f"{self.path} is not valid TOML: {error}") from error


class Manifest(TomlDocument):
    def __init__(self, path: str, applies: Applies, tool: str | None) -> None:
        """`tool` is the one that locks it."""
        super().__init__(path, applies)
        self._tool = tool
        self.knows_conda = tool == "pixi"
        self._pixi = () if os.path.basename(path) == "pixi.toml" else ("tool", "pixi")

    def _lists(self, tree: Any) -> list[Any]:
        """Of requirements."""
        found = [
            _at(tree, "project", "dependencies"),
            *_values(tree, "project", "optional-dependencies"),
            *_values(tree, "dependency-groups"),
            *(_at(tree, "tool", "uv", f"{name}-dependencies") for name in ("dev", "constraint", "override")),
        ]
        return [item for item in found if isinstance(item, list)]

    def _tables(self, tree: Any) -> Iterator[tuple[Any, Kind]]:
        """Poetry's and pixi's, of names and versions."""
        poetry, pixi = _at(tree, "tool", "poetry"), _at(tree, *self._pixi)
        features = [pixi, *_values(pixi, "feature")]
        places: list[tuple[Any, str, Kind]] = [(poetry, "dev-dependencies", "wheel")]
        places += ((group, "dependencies", "wheel") for group in (poetry, *_values(poetry, "group")))
        for part in (*features, *(target for feature in features for target in _values(feature, "target"))):
            places += [(part, "dependencies", "conda"), (part, "pypi-dependencies", "wheel")]
        return ((table, kind) for part, name, kind in places if isinstance(table := _at(part, name), Mapping))

    def pins(self) -> Iterator[Demand]:
        tree = self.tree()
        yield from (found for texts in self._lists(tree) for text in texts for found in self.wheel_pin(text))
        for table, kind in self._tables(tree):
            for name, value in table.items():
                versions = value.get("version") if isinstance(value, Mapping) else value
                if isinstance(versions, str) and versions.strip() != "*":
                    plain = re.sub(r"\s+", "", versions)
                    yield pin(self.path, kind, name, plain if kind == "conda" else _of_poetry(plain))

    def index_options(self) -> list[str]:
        sources = _items(_at(self.tree(), "tool", "poetry", "source"))
        first = (s for s in sources if _at(s, "url") and _at(s, "priority") in (None, "primary", "default"))
        return [f"--index={source['url']}" for source in first]

    def own_indexes(self) -> dict[str, str]:
        tree = self.tree()
        indexes = (*_items(_at(tree, "tool", "uv", "index")), *_items(_at(tree, "tool", "poetry", "source")))
        urls = {str(_at(index, "name")): _at(index, "url") for index in indexes}
        tables = [_at(tree, "tool", "uv", "sources"), *(table for table, _ in self._tables(tree))]
        return {
            canonical_name(name): str(url)
            for table in tables
            for name, value in (table.items() if isinstance(table, Mapping) else ())
            for choice in reversed(_items(value) or [value])
            if (url := urls.get(str(_at(choice, "index") or _at(choice, "source"))))
            and self.applies(f"{name}; {_at(choice, 'marker')}" if _at(choice, "marker") else name)
        }

    def edited(self, wishes: Sequence[Wish], adds: bool) -> str:
        tree, named = self.tree(), set()
        for texts in self._lists(tree):
            for position, text in reversed(list(enumerate(texts))):
                named.add(wish := wish_for(self.parsed(text), wishes))
                if wish and wish.after:
                    new = rewritten(str(text), wish, is_locked=self._tool == "uv")
                    texts[position] = tomlkit.string(new, literal='"' in new and "'" not in new)
                elif wish:
                    del texts[position]
        for table, kind in self._tables(tree):
            for name in list(table):
                own = (w for w in wishes if w.kind == kind and canonical_name(name) in (w.key, w.instead_of))
                named.add(wish := max(own, key=lambda wish: wish.after is not None, default=None))
                if wish:
                    _set(table, name, wish)
        for wish in wishes if adds else ():
            if wish not in named and wish.is_asked_for:
                self._add(tree, wish)
        return tomlkit.dumps(tree)

    def _add(self, tree: Any, wish: Wish) -> None:
        if self._tool == "pixi":
            name = "dependencies" if wish.kind == "conda" else "pypi-dependencies"
            _set(_made(tree, *self._pixi, name), wish.name, wish)
        elif wish.kind == "conda":
            return
        elif self._tool == "uv" and not wish.stands_alone:
            _made(tree, "tool", "uv").setdefault("constraint-dependencies", []).append(wish.name + wish.bound)
        elif isinstance(texts := _at(tree, "project", "dependencies"), list):
            texts.append(f"{wish.name}=={wish.after}")
        elif isinstance(table := _at(tree, "tool", "poetry", "dependencies"), Mapping):
            _set(table, wish.name, wish)


def _set(table: Any, name: str, wish: Wish) -> None:
    if name in table and (wish.after is None or canonical_name(name) != wish.key):
        del table[name]
        name = wish.name
    if wish.after is None:
        return
    fields = {"version": f"=={wish.after}", **({"build": wish.build} if wish.build else {})}
    if isinstance(table.get(name), Mapping):
        table[name].pop("build", None)
        table[name].update(fields)
    elif wish.build:
        table[name] = tomlkit.inline_table()
        table[name].update(fields)
    else:
        table[name] = fields["version"]


def _of_poetry(versions: str) -> str:
    """As a specifier. Alternatives have no such form, and count as allowing any release."""
    clauses = []
    for clause in [] if "|" in versions else versions.split(","):
        numbers = numbers_in(clause)
        if numbers and re.match(r"\^|~(?!=)", clause):
            first = next((n for n, number in enumerate(numbers) if number), len(numbers) - 1)
            kept = first if clause[0] == "^" else min(1, len(numbers) - 1)
            clauses += [f">={clause[1:]}", f"<{dotted([*numbers[:kept], numbers[kept] + 1])}"]
        else:
            clauses.append(f"=={clause}" if clause[:1].isdigit() else clause)
    return ",".join(clauses)


def _at(tree: Any, *keys: str) -> Any:
    for key in keys:
        tree = tree.get(key) if isinstance(tree, Mapping) else None
    return tree


def _items(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list) else []


def _values(tree: Any, *keys: str) -> list[Any]:
    table = _at(tree, *keys)
    return list(table.values()) if isinstance(table, Mapping) else []


def _made(tree: Any, *keys: str) -> Any:
    for depth, key in enumerate(keys, 1):
        if key not in tree:
            tree[key] = tomlkit.table(is_super_table=depth < len(keys))
        tree = tree[key]
    return tree
