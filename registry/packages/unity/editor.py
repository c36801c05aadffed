"""What the project's Editor knows: from its installation, else the lock, else the table."""

import re
from collections import defaultdict

from registry.packages.unity import editor_table
from registry.packages.unity.editor_install import installed_facts
from registry.packages.unity.editor_table import Fact
from registry.packages.unity.lock import MODULES, Entries, Entry
from registry.packages.unity.versions import EditorVersion, rank

UNITY = "com.unity."
GLOBAL_REGISTRY = "https://packages.unity.com"
OWN_REGISTRIES = (GLOBAL_REGISTRY, "https://packages.unity.cn", "https://packages.tuanjie.cn")


class Editor:
    """With ``upgrade``, the lock counts only where the table has not seen this very Editor."""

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
        self._locked = {} if upgrade and contradictions(version, locked) else locked
        self._askers: dict[str, list[tuple[int, str]]] = defaultdict(list)
        for entry in locked.values():
            for name, request in entry.dependencies.items():
                self._askers[name].append((entry.depth + 1, request))

    @property
    def installed(self) -> bool:
        return self._installed is not None

    def registry(self, name: str) -> str:
        """Which of Unity's own registries serves a package."""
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
        if entry and not (certain and self._upgrade):
            if entry.source == "builtin":
                return Fact(entry)
            if entry.url in OWN_REGISTRIES or (entry.url and not listed.builtin):
                return listed if name.startswith(MODULES) else self._minimum(name, listed.minimum)
        if not certain:
            self.guessed.add(name)
        return listed

    def _minimum(self, name: str, listed: str | None) -> Fact:
        """The minimum that explains a locked version and depth, else one that they allow."""
        entry, askers = self._locked[name], self._askers[name]
        if entry.depth == 0 or not askers:
            return Fact(minimum=listed)
        exact = [depth for depth, request in askers if request == entry.version]
        # Were the locked version the minimum, the nearest request would have set the depth.
        possible = min(askers)[0] >= entry.depth
        if not exact or (possible and min(exact) > entry.depth):
            return Fact(minimum=entry.version)
        if listed and (
            rank(listed) < rank(entry.version) or (possible and listed == entry.version)
        ):
            return Fact(minimum=listed)
        return Fact()


def _own_registry(version: EditorVersion | None, locked: Entries) -> str:
    """Editors made for China have a registry of their own, which no manifest mentions."""
    urls = [entry.url for entry in locked.values() if entry.url in OWN_REGISTRIES]
    if urls:
        return max(OWN_REGISTRIES, key=urls.count)
    if version and version.stage == "t":
        return OWN_REGISTRIES[2]
    chinese = version and re.match(r"[\d.]+[a-z]\d+c", version.text)
    return OWN_REGISTRIES[1] if chinese else GLOBAL_REGISTRY


def contradictions(version: EditorVersion | None, locked: Entries) -> dict[str, str]:
    """The entries that this Editor cannot have written, each with the reason."""
    reasons = {
        name: _contradiction(version, name, entry)
        for name, entry in locked.items()
        if version and not name.startswith(MODULES)
        if entry.source == "builtin" or entry.url in OWN_REGISTRIES
    }
    return {name: f"{name} is locked {reason}" for name, reason in reasons.items() if reason}


def _contradiction(version: EditorVersion, name: str, entry: Entry) -> str | None:
    """Only what the known Editors just before and just after this one agree on counts."""
    seen = editor_table.sightings(name)
    before = max((other for other in seen if other <= version), default=None)
    after = min((other for other in seen if other >= version), default=None)
    # An alpha or beta can be older than the last patches of the stream before it.
    if before is None or after is None or (version.stage in "ab" and before[:2] != version[:2]):
        return None
    low, high = seen[before].builtin, seen[after].builtin
    if entry.source != "builtin":
        return "from the registry, but this Editor has it built in" if low and high else None
    if not (low and high):
        return None if low or high else "as built in, but this Editor fetches it"
    first, last = sorted(rank(each.version).major for each in (low, high))
    if first <= rank(entry.version).major <= last:
        return None
    shipped = f"{first}.x" if first == last else f"{first}.x to {last}.x"
    return f"at {entry.version}, but this Editor ships {shipped}"
