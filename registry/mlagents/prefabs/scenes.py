"""The objects and scripts of a Unity prefab or scene, with the prefabs that it instantiates.

A scene can be tens of megabytes, so only the scripts that are asked for are parsed as YAML.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from registry.errors import InputError
from registry.mlagents.prefabs.unity_yaml import Fields, property_path, read_fields
from registry.packages.unity.assets import GUIDS, SCENE_LIMIT, prefabs_near
from registry.support.files import open_regular, read_text, refuse_pointer
from registry.support.parsing import NESTING_LIMIT

MISSING_PREFAB = "missing prefab"
"""Stands for the guid of any script in a prefab that was not found."""

PART_LIMIT = 2_000_000
"""The most parts in a scene. Thirty prefabs that each hold the next twice would make a billion."""
_GAME_OBJECT, _TRANSFORMS, _SCRIPT, _INSTANCE = "1", ("4", "224"), "114", "1001"
_START, _OVERRIDE = "\n--- !u!", "\n    - target"
_HEADER = re.compile(r"(\d+) +&(-?\d{1,20})( +stripped)? *(?:\n|$)")
_ID = r": *\{\s*fileID: *(-?\d{1,20})"
_OWNER = re.compile("m_GameObject" + _ID)
_FATHER = re.compile("m_Father" + _ID)
_PARENT = re.compile("m_TransformParent" + _ID)
_OF_INSTANCE = re.compile("m_PrefabInstance" + _ID)
_SOURCE_OBJECT = re.compile("m_CorrespondingSourceObject" + _ID)
_TARGET = re.compile("^" + _ID)
_SCRIPT_GUID = re.compile("m_Script" + _ID + r",\s*guid: *(\w{32})")
_SOURCE_GUID = re.compile("m_SourcePrefab" + _ID + r",\s*guid: *(\w{32})")
_REMOVED = re.compile(r"m_Removed(?:Components|GameObjects): *\n((?: *- \{[^{}]*+\} *\n)++)")
_IS_AGENT = re.compile(r"\n  (?:agentParameters|hasUpgradedFromAgentParameters):")


@dataclass(frozen=True)
class Script:
    guid: str
    file: Path
    line: int
    fields: Fields = field(default_factory=dict)
    """Empty unless the script is one of those that were asked for."""
    assets: frozenset[str] = frozenset()
    """The guids that it refers to."""
    is_agent: bool = False


@dataclass
class Scene:
    """The parts of a scene or prefab, by Unity's file ids."""

    above: dict[int, int] = field(default_factory=dict)
    """A component's object, and an object's parent transform."""
    scripts: dict[int, Script] = field(default_factory=dict)
    inactive: set[int] = field(default_factory=set)
    removed: set[int] = field(default_factory=set)

    def ancestry(self, part: int) -> list[int]:
        """Return a script's object, and then everything that is above it."""
        script = self.scripts[part]
        found: list[int] = []
        while self.above.get(part):
            part = self.above[part]
            found.append(part)
            if len(found) > len(self.above):
                raise InputError("its objects nest in a circle", file=script.file, line=script.line)
        return found


class _Document(NamedTuple):
    kind: str
    id: int
    stripped: bool
    text: str
    line: int


@dataclass
class SceneReader:
    """Reads each prefab once, however many scenes hold it."""

    start: Path
    """A file or folder of the project."""
    parsed: Collection[str]
    """The guids of the scripts whose fields are wanted."""
    known: dict[Path, Scene] = field(default_factory=dict)
    nested: set[Path] = field(default_factory=set)
    """The prefabs that a file has instances of."""
    parts: int = 0
    """How many parts have been copied out of prefabs for the file that is being read."""

    @cached_property
    def prefabs(self) -> dict[str | None, Path]:
        return prefabs_near(self.start)

    def read(self, path: Path) -> Scene:
        self.parts = 0
        return self._read(path, ())

    def _read(self, path: Path, inside: tuple[Path, ...]) -> Scene:
        """Read a file and the prefabs in it. ``inside`` lists the files that hold this one."""
        if path in inside or len(inside) > NESTING_LIMIT:
            cause = f"contain one another, or nest past the limit of {NESTING_LIMIT} levels"
            raise InputError(f"its prefabs {cause}", file=path)
        if path in self.known:
            return self.known[path]
        scene, instances = Scene(), []
        stand_ins: dict[int, dict[int, int]] = {}
        for document in _split(_text_of(path), path):
            text = document.text
            if document.stripped:
                ids = stand_ins.setdefault(_id(_OF_INSTANCE, text), {})
                ids[_id(_SOURCE_OBJECT, text)] = document.id
            elif document.kind == _GAME_OBJECT and "\n  m_IsActive: 0" in text:
                scene.inactive.add(document.id)
            elif document.kind in _TRANSFORMS:
                scene.above[document.id] = owner = _id(_OWNER, text)
                scene.above[owner] = _id(_FATHER, text)
            elif document.kind == _SCRIPT:
                scene.above[document.id] = _id(_OWNER, text)
                scene.scripts[document.id] = self._script(document, path)
            elif document.kind == _INSTANCE and (source := _SOURCE_GUID.search(text)):
                instances.append((document, self.prefabs.get(source[2].lower())))
        for document, file in instances:
            instance = _Instance(scene, document, path, stand_ins.get(document.id, {}))
            if file is None:
                instance.add_missing()
                continue
            prefab = self._read(file, (*inside, path))
            self.nested.add(file)
            self.parts += len(prefab.above) + len(prefab.inactive) + len(prefab.removed)
            if self.parts > PART_LIMIT:
                raise InputError(f"it passes the limit of {PART_LIMIT:,} parts", file=path)
            instance.add(prefab)
        self.known[path] = scene
        return scene

    def _script(self, document: _Document, path: Path) -> Script:
        text, found = document.text, _SCRIPT_GUID.search(document.text)
        guid = found[2].lower() if found else ""
        fields = read_fields(text, path, document.line + 1) if guid in self.parsed else {}
        unprefixed = {name.partition(".")[2]: value for name, value in fields.items()}
        assets = frozenset(map(str.lower, GUIDS.findall(text)))
        return Script(guid, path, document.line, unprefixed, assets, bool(_IS_AGENT.search(text)))


@dataclass
class _Instance:
    """Adds a prefab's parts to a scene, as one instance has changed them."""

    scene: Scene
    document: _Document
    path: Path
    stand_ins: dict[int, int]
    """The ids that the scene gives some of the prefab's parts."""

    def id_of(self, part: int) -> int:
        # Unity's own rule, by which outer prefabs refer to the parts of nested ones.
        return self.stand_ins.get(part) or (self.document.id ^ part) & (2**63 - 1)

    def add_missing(self) -> None:
        parent = _id(_PARENT, self.document.text)
        for part in (self.document.id, *self.stand_ins.values()):
            self.scene.above |= {part: parent, ~part: part}
            self.scene.scripts[~part] = Script(MISSING_PREFAB, self.path, self.document.line)

    def add(self, prefab: Scene) -> None:
        scene, text = self.scene, self.document.text
        parent = _id(_PARENT, text)
        for part, above in prefab.above.items():
            scene.above[self.id_of(part)] = self.id_of(above) if above else parent
        scene.scripts |= {self.id_of(part): script for part, script in prefab.scripts.items()}
        scene.inactive.update(map(self.id_of, prefab.inactive))
        scene.removed.update(map(self.id_of, prefab.removed))
        for part in re.findall(r"fileID: *(-?\d{1,20})", "".join(_REMOVED.findall(text))):
            scene.removed.add(self.id_of(int(part)))
        head, *changes = text.partition("\n    m_Removed")[0].split(_OVERRIDE)
        line = self.document.line + head.count("\n") + 2
        changed: dict[int, Fields] = {}
        for change in changes:
            self._apply(change, line, changed)
            line += change.count("\n") + 1

    def _apply(self, change: str, line: int, changed: dict[int, Fields]) -> None:
        """Apply one of the instance's overrides. ``changed`` holds the fields copied so far."""
        part = self.id_of(_id(_TARGET, change))
        script = self.scene.scripts.get(part)
        if script and not script.fields:
            added = {guid.lower() for guid in GUIDS.findall(change)[1:]} - script.assets
            if added:
                self.scene.scripts[part] = replace(script, assets=script.assets | added)
        elif script or "m_IsActive" in change:
            given = read_fields(f"      target{change}", self.path, line)
            name, value = property_path(given.get("propertypath", "")), given.get("value", "")
            if script is None:
                if value == "0":
                    self.scene.inactive.add(part)
                else:
                    self.scene.inactive.discard(part)
                return
            if part not in changed:
                changed[part] = dict(script.fields)
                self.scene.scripts[part] = replace(
                    script, file=self.path, line=self.document.line, fields=changed[part]
                )
            changed[part] |= {name: value, f"{name}.guid": given.get("objectreference.guid", "")}


def _text_of(path: Path) -> str:
    with open_regular(path) as file:
        head = file.read(64)
    refuse_pointer(head, path)
    text = "" if head.startswith(b"\0\0") else f"\n{read_text(path, SCENE_LIMIT)}"
    if _START not in text:
        hint = "Give a .prefab or .unity file, saved with Asset Serialization set to Force Text."
        raise InputError("not a Unity prefab or scene in text form", file=path, hint=hint)
    return text


def _split(whole: str, path: Path) -> Iterator[_Document]:
    texts = whole.split(_START)
    line = texts[0].count("\n") + 1
    for text in texts[1:]:
        header = _HEADER.match(text)
        if header is None or "\n<<<<<<< " in text:
            cause = "a merge conflict is left in this object" if header else "a bad object header"
            raise InputError(cause, file=path, line=line)
        yield _Document(header[1], int(header[2]), bool(header[3]), text[header.end() :], line)
        line += text.count("\n") + 1


def _id(pattern: re.Pattern[str], text: str) -> int:
    found = pattern.search(text)
    return int(found[1]) if found else 0
