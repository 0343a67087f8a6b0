"""`pylock.toml`, which names no source that it could be made from again, so its entries are replaced."""

from collections.abc import Callable, Sequence

import tomlkit

from libaudit.fixing.projects.documents import Applies, Wish
from libaudit.fixing.projects.manifests import TomlDocument
from libaudit.wording import canonical_name


class Pylock(TomlDocument):
    def __init__(self, path: str, applies: Applies, locked: Callable[[str], str]) -> None:
        """`locked` gives the text of a lock of one pinned release."""
        super().__init__(path, applies)
        self._locked = locked

    def edited(self, wishes: Sequence[Wish], adds: bool) -> str:
        tree = self.tree()
        packages = tree.get("packages", [])
        for wish in sorted((wish for wish in wishes if wish.kind == "wheel"), key=lambda w: w.after is None):
            places = [
                position
                for position, package in enumerate(packages)
                if (canonical_name(package.get("name", "")), package.get("version"))
                == (wish.key, wish.before)
                or canonical_name(package.get("name", "")) == wish.instead_of
            ]
            is_there = any(canonical_name(package.get("name", "")) == wish.key for package in packages)
            for position in reversed(places or [len(packages)] * (not is_there and wish.before is None)):
                old = packages.pop(position) if position < len(packages) else {}
                if wish.after:
                    text = self._locked(f"{wish.name}=={wish.after}").rstrip() + "\n\n"
                    (new,) = tomlkit.parse(text)["packages"]
                    new.update({"marker": old["marker"]} if "marker" in old else {})
                    packages.insert(position, new)
        return tomlkit.dumps(tree).rstrip("\n") + "\n" if packages else self.text
