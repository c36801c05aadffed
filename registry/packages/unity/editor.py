"""Find an Editor's built-in and minimum versions, from its install, the lock or the table."""

import re
from collections import defaultdict
from typing import NamedTuple

from registry.packages.unity import editor_table
from registry.packages.unity.editor_install import installed_facts
from registry.packages.unity.editor_table import Fact
from registry.packages.unity.lock import MODULES, Entries, Entry
from registry.packages.unity.versions import EditorVersion, rank

UNITY = "com.unity."
GLOBAL_REGISTRY = "https://packages.unity.com"
OWN_REGISTRIES = (GLOBAL_REGISTRY, "https://packages.unity.cn", "https://packages.tuanjie.cn")
LET_EDITOR_WRITE = "Open the project in its own Editor, and commit the lock that it writes."


class Contradictions(NamedTuple):
    """Why an Editor does not write some entries of a lock, by package."""

    certain: dict[str, str]
    """This very Editor was seen to do otherwise."""
    likely: dict[str, str]
    """Only its neighbours were. That is a guess, so it is no error and changes no lock."""


class Editor:
    """A project's Editor. With ``upgrade``, the table's facts about it override the lock."""

    def __init__(
        self, version: EditorVersion | None, locked: Entries, *, upgrade: bool = False
    ) -> None:
        self.version = version
        self.guessed: set[str] = set()
        """The packages about which nothing certain was known."""
        self._upgrade = upgrade
        self._installed = installed_facts(version)
        self._facts: dict[str, Fact] = {}
        self._registry = _own_registry(version, locked)
        self._all_locked = locked
        self._locked = {} if upgrade and contradictions(version, locked).certain else locked
        self._askers: dict[str, list[tuple[int, str]]] = defaultdict(list)
        for entry in locked.values():
            for name, request in entry.dependencies.items():
                self._askers[name].append((entry.depth + 1, request))

    @property
    def installed(self) -> bool:
        return self._installed is not None

    def registry(self, name: str) -> str:
        """Return which of Unity's own registries serves a package."""
        entry = self._all_locked.get(name)
        return entry.url if entry and entry.url in OWN_REGISTRIES else self._registry

    def fact(self, name: str) -> Fact:
        if self._installed is not None:
            return self._installed.get(name, Fact())
        if name not in self._facts:
            self._facts[name] = self._infer(name) if name.startswith(UNITY) else Fact()
        return self._facts[name]

    def _infer(self, name: str) -> Fact:
        entry = self._locked.get(name)
        if entry and entry.source == "builtin" and not self._upgrade:
            return Fact(entry)
        listed, certain = editor_table.look_up(self.version or editor_table.newest_editor(), name)
        certain &= self.version is not None
        # A row with no minimum shows only that another project's request was high enough already.
        is_overruled = certain and self._upgrade and (listed.builtin or listed.minimum)
        if entry and not is_overruled:
            if entry.source == "builtin":
                return Fact(entry)
            if entry.url in OWN_REGISTRIES or (entry.url and not (certain and listed.builtin)):
                return listed if name.startswith(MODULES) else self._minimum(name, listed.minimum)
        if not certain:
            self.guessed.add(name)
        return listed

    def _minimum(self, name: str, listed: str | None) -> Fact:
        """Infer the minimum that explains the locked version and depth, or one that they allow."""
        entry, askers = self._locked[name], self._askers[name]
        if entry.depth == 0 or not askers:
            return Fact(minimum=listed)
        exact = [depth for depth, request in askers if request == entry.version]
        # Were the locked version the minimum, the nearest request would have set the depth.
        possible = min(askers)[0] >= entry.depth
        if not exact or (possible and min(exact) > entry.depth):
            return Fact(minimum=entry.version)
        if listed and rank(listed) < rank(entry.version):
            return Fact(minimum=listed)
        if listed and possible and listed == entry.version:
            return Fact(minimum=listed)
        return Fact()


def _own_registry(version: EditorVersion | None, locked: Entries) -> str:
    """Return the default registry. Editors for China have their own, which no manifest names."""
    urls = [entry.url for entry in locked.values() if entry.url in OWN_REGISTRIES]
    if urls:
        return max(OWN_REGISTRIES, key=urls.count)
    if version and version.stage == "t":
        return OWN_REGISTRIES[2]
    chinese = version and re.match(r"[\d.]+[a-z]\d+c", version.text)
    return OWN_REGISTRIES[1] if chinese else GLOBAL_REGISTRY


def contradictions(version: EditorVersion | None, locked: Entries) -> Contradictions:
    """Find the entries that this Editor does not write.

    Only Editors of its own year.minor stream count, since a stream's late patches take packages
    from the streams after it. The nearest on each side must agree, and so must this one.
    """
    found = Contradictions({}, {})
    for name, entry in locked.items():
        is_unitys = entry.source == "builtin" or entry.url in OWN_REGISTRIES
        if version is None or name.startswith(MODULES) or not is_unitys:
            continue
        seen = editor_table.sightings(name)
        stream = sorted(other for other in seen if other.stream == version.stream)
        before = [other for other in stream if other < version][-1:]
        after = [other for other in stream if other > version][:1]
        compared = before + after
        if version in seen:
            compared.insert(0, version)
        elif not (before and after):
            continue
        differences = [_difference(entry, seen[other]) for other in compared]
        if not all(differences):
            continue
        if version in seen:
            found.certain[name] = f"{name} is locked {differences[0]} in this Editor"
        else:
            found.likely[name] = f"{name} is locked {differences[0]} in Unity {before[0]}"
    return found


def _difference(entry: Entry, fact: Fact) -> str | None:
    """Say how a locked entry differs from what an Editor was seen to do with the package."""
    if entry.source != "builtin":
        return "from the registry, but is built in" if fact.builtin else None
    if fact.builtin is None:
        return "as built in, but comes from the registry"
    major = rank(fact.builtin.version).major
    return None if rank(entry.version).major == major else f"at {entry.version}, but is {major}.x"
