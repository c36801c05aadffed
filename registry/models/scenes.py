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
from registry.models.assets import GUIDS, SCENE_LIMIT, prefabs_near
from registry.models.unity_yaml import Fields, property_path, read_fields
from registry.support.files import open_regular, read_text
from registry.support.lfs import refuse_pointer

MISSING_PREFAB = "missing prefab"
"""In place of a script's guid: whatever a prefab that was not found may hold."""

PART_LIMIT = 2_000_000
"""Objects, components, overrides and parsed fields, counted again for each instance."""
PREFAB_DEPTH_LIMIT = 32
OBJECT_DEPTH_LIMIT = 256
_GAME_OBJECT, _TRANSFORMS, _SCRIPT, _INSTANCE = "1", ("4", "224"), "114", "1001"
_START, _OVERRIDE = "\n--- !u!", "\n    - target"
_HEADER = re.compile(r"(\d+) +&(-?\d{1,20})( +stripped)? *(?:\n|$)")
_ID = r": *\{\s*fileID: *(-?\d{1,20})"
_OWNER, _FATHER, _PARENT, _OF_INSTANCE, _SOURCE_OBJECT, _TARGET = (
    re.compile(name + _ID)
    for name in (
        *("m_GameObject", "m_Father", "m_TransformParent", "m_PrefabInstance"),
        *("m_CorrespondingSourceObject", "^"),
    )
)
_SCRIPT_GUID, _SOURCE_GUID = (
    re.compile(name + _ID + r",\s*guid: *(\w{32})") for name in ("m_Script", "m_SourcePrefab")
)
_REMOVED = re.compile(r"m_Removed(?:Components|GameObjects): *\n((?: *- \{[^{}]*+\} *\n)++)")
_IS_AGENT = re.compile(r"\n  (?:agentParameters|hasUpgradedFromAgentParameters):")


@dataclass(frozen=True)
class Script:
    guid: str
    file: Path
    line: int
    fields: Fields = field(default_factory=dict)
    """Only of the scripts that were asked for."""
    assets: frozenset[str] = frozenset()
    """The guids that it refers to."""
    is_agent: bool = False


@dataclass
class Scene:
    """By Unity's file ids."""

    above: dict[int, int] = field(default_factory=dict)
    """A component's object, and an object's parent transform."""
    scripts: dict[int, Script] = field(default_factory=dict)
    inactive: set[int] = field(default_factory=set)
    removed: set[int] = field(default_factory=set)

    def ancestry(self, part: int) -> Iterator[int]:
        """A script's object, and then everything that is above it."""
        script = self.scripts[part]
        for _ in range(2 * OBJECT_DEPTH_LIMIT + 1):
            if not (part := self.above.get(part, 0)):
                return
            yield part
        message = f"its objects nest past the limit of {OBJECT_DEPTH_LIMIT}, or in a circle"
        raise InputError(message, file=script.file, line=script.line)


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
    parts: int = 0

    @cached_property
    def prefabs(self) -> dict[str | None, Path]:
        return prefabs_near(self.start)

    def read(self, path: Path) -> Scene:
        self.parts = 0
        return self._read(path, ())

    def _read(self, path: Path, inside: tuple[Path, ...]) -> Scene:
        if path in inside or len(inside) > PREFAB_DEPTH_LIMIT:
            cause = f"contain one another, or nest past the limit of {PREFAB_DEPTH_LIMIT}"
            raise InputError(f"its prefabs {cause}", file=path)
        if path in self.known:
            return self.known[path]
        scene, instances = Scene(), []
        stand_ins: dict[int, dict[int, int]] = {}
        for document in self._documents(path):
            text = document.text
            if document.stripped:
                own = stand_ins.setdefault(_id(_OF_INSTANCE, text), {})
                own[_id(_SOURCE_OBJECT, text)] = document.id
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
            instance = _Instance(scene, document, path, stand_ins.get(document.id, {}), self)
            if file is None:
                instance.add_missing()
                continue
            prefab = self._read(file, (*inside, path))
            self.count(len(prefab.above) + len(prefab.inactive) + len(prefab.removed), path)
            instance.add(prefab)
        self.known[path] = scene
        return scene

    def count(self, parts: int, path: Path) -> None:
        self.parts += parts
        if self.parts > PART_LIMIT:
            raise InputError(f"it passes the limit of {PART_LIMIT:,} parts", file=path)

    def _documents(self, path: Path) -> Iterator[_Document]:
        text = _text_of(path)
        self.count(text.count(_START) + text.count(_OVERRIDE), path)
        return _split(text, path)

    def _script(self, document: _Document, path: Path) -> Script:
        text, found = document.text, _SCRIPT_GUID.search(document.text)
        guid = found[2].lower() if found else ""
        fields = read_fields(text, path, document.line + 1) if guid in self.parsed else {}
        self.count(len(fields), path)
        own = {name.partition(".")[2]: value for name, value in fields.items()}
        assets = frozenset(map(str.lower, GUIDS.findall(text)))
        return Script(guid, path, document.line, own, assets, bool(_IS_AGENT.search(text)))


@dataclass
class _Instance:
    """Adds a prefab's parts to a scene, as one instance has changed them."""

    scene: Scene
    document: _Document
    path: Path
    stand_ins: dict[int, int]
    """The ids that the scene gives some of the prefab's parts."""
    reader: SceneReader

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
        scene.above |= {
            self.id_of(k): self.id_of(x) if x else parent for k, x in prefab.above.items()
        }
        scene.scripts |= {self.id_of(part): script for part, script in prefab.scripts.items()}
        scene.inactive.update(map(self.id_of, prefab.inactive))
        removed = (
            x
            for found in _REMOVED.findall(text)
            for x in re.findall(r"fileID: *(-?\d{1,20})", found)
        )
        scene.removed.update(map(self.id_of, (*prefab.removed, *map(int, removed))))
        head, *changes = text.partition("\n    m_Removed")[0].split(_OVERRIDE)
        line = self.document.line + head.count("\n") + 2
        changed: dict[int, Fields] = {}
        for change in changes:
            self._apply(change, line, changed)
            line += change.count("\n") + 1

    def _apply(self, change: str, line: int, changed: dict[int, Fields]) -> None:
        part = self.id_of(_id(_TARGET, change))
        script = self.scene.scripts.get(part)
        if script and not script.fields:
            if added := {guid.lower() for guid in GUIDS.findall(change)[1:]} - script.assets:
                self.reader.count(len(script.assets) // 100, self.path)
                self.scene.scripts[part] = replace(script, assets=script.assets | added)
        elif script or "m_IsActive" in change:
            given = read_fields(f"      target{change}", self.path, line)
            self.reader.count(len(given), self.path)
            name, value = property_path(given.get("propertypath", "")), given.get("value", "")
            if script is None:
                (self.scene.inactive.add if value == "0" else self.scene.inactive.discard)(part)
                return
            if part not in changed:
                self.reader.count(len(script.fields), self.path)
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
