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
from registry.support.files import is_lfs_pointer, open_regular, read_text

MISSING_PREFAB = "missing prefab"
"""In place of a script's guid: whatever a prefab that was not found may hold."""

_MOST_PARTS = 2_000_000
_MOST_NESTED = 32
_DEEPEST = 256
_GAME_OBJECT, _TRANSFORMS, _SCRIPT, _INSTANCE = "1", ("4", "224"), "114", "1001"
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
        for _ in range(2 * _DEEPEST):
            if not (part := self.above.get(part, 0)):
                return
            yield part
        message = f"its objects are nested more than {_DEEPEST} deep, or in a circle"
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
        if path in inside or len(inside) > _MOST_NESTED:
            raise InputError("its prefabs contain one another, or nest too deep", file=path)
        if path in self.known:
            return self.known[path]
        scene, instances = Scene(), []
        stand_ins: dict[int, dict[int, int]] = {}
        for document in _documents(path):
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
            instance = _Instance(scene, document, path, stand_ins.get(document.id, {}))
            if file is None:
                instance.add_missing()
                continue
            prefab = self._read(file, (*inside, path))
            self.parts += len(prefab.above)
            if self.parts > _MOST_PARTS:
                raise InputError(f"its prefabs have more than {_MOST_PARTS:,} parts", file=path)
            instance.add(prefab)
        self.known[path] = scene
        return scene

    def _script(self, document: _Document, path: Path) -> Script:
        text, found = document.text, _SCRIPT_GUID.search(document.text)
        guid = found[2].lower() if found else ""
        fields = read_fields(text, path, document.line + 1) if guid in self.parsed else {}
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
        head, *changes = text.partition("\n    m_Removed")[0].split("\n    - target")
        line = self.document.line + head.count("\n") + 2
        changed: dict[int, Fields] = {}
        for change in changes:
            self._apply(change, line, changed)
            line += change.count("\n") + 1

    def _apply(self, change: str, line: int, changed: dict[int, Fields]) -> None:
        part = self.id_of(_id(_TARGET, change))
        script = self.scene.scripts.get(part)
        if script and not script.fields:
            assets = script.assets.union(map(str.lower, GUIDS.findall(change)[1:]))
            self.scene.scripts[part] = replace(script, assets=assets)
        elif script or "m_IsActive" in change:
            given = read_fields(f"      target{change}", self.path, line)
            name, value = property_path(given.get("propertypath", "")), given.get("value", "")
            if script is None:
                (self.scene.inactive.add if value == "0" else self.scene.inactive.discard)(part)
                return
            if part not in changed:
                changed[part] = dict(script.fields)
                self.scene.scripts[part] = replace(
                    script, file=self.path, line=self.document.line, fields=changed[part]
                )
            changed[part] |= {name: value, f"{name}.guid": given.get("objectreference.guid", "")}


def _documents(path: Path) -> Iterator[_Document]:
    with open_regular(path) as file:
        head = file.read(64)
    hint = "Give a .prefab or .unity file, saved with Asset Serialization set to Force Text."
    if is_lfs_pointer(head):
        hint = "It is a Git LFS pointer: run `git lfs pull`."
    texts = (
        [] if head.startswith(b"\0\0") else f"\n{read_text(path, SCENE_LIMIT)}".split("\n--- !u!")
    )
    if len(texts) < 2:
        raise InputError("not a Unity prefab or scene in text form", file=path, hint=hint)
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
