"""What to tell of a lock that is about to be written."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from registry.packages.unity import inference
from registry.packages.unity.catalog import Node
from registry.packages.unity.editor import Editor
from registry.packages.unity.lock import MODULES, Entries, Entry
from registry.packages.unity.manifest import Manifest
from registry.packages.unity.selection import THE_MANIFEST, Selection
from registry.packages.unity.versions import EditorVersion, rank

_MOST_NAMES = 4


def describe_changes(old: Entries, new: Entries) -> Iterator[str]:
    """A line for each package, but one for all that moved only in depth."""
    deeper = []
    for name in sorted({*old, *new}):
        if name not in old:
            yield f"+ {name} {new[name].version}"
        elif name not in new:
            yield f"- {name} {old[name].version}"
        elif replace(old[name], depth=new[name].depth) != new[name]:
            yield f"~ {name}: {_moves(old[name], new[name])}"
        elif old[name] != new[name]:
            deeper.append(name)
    if deeper:
        yield f"~ only the depth of {_some(deeper)}"


def _moves(old: Entry, new: Entry) -> str:
    moves = [f"{old.version} -> {new.version}"] if old.version != new.version else []
    for key in ("source", "url", "hash"):
        before, after = getattr(old, key), getattr(new, key)
        if before and after and before != after:
            moves.append(f"{key} {before} -> {after}")
    if moves:
        return ", ".join(moves)
    return "its dependencies" if old.dependencies != new.dependencies else "its entry"


def caveats(
    selection: Selection,
    manifest: Manifest,
    editor: Editor,
    locked: Entries,
    oldest_editors: Mapping[Node, EditorVersion],
) -> Iterator[str]:
    """``oldest_editors`` is what the registries said of the versions that were fetched."""
    yield from _misfits(selection.entries, manifest, editor.version, oldest_editors)
    yield from _overruled(selection, manifest, locked)
    yield from _guesses(selection, editor)


def _misfits(
    entries: Entries,
    manifest: Manifest,
    editor: EditorVersion | None,
    published: Mapping[Node, EditorVersion],
) -> Iterator[str]:
    versions = inference.readable_versions(entries, manifest.folder)
    known = inference.oldest_editors(versions)
    for name, entry in entries.items():
        oldest = published.get((name, entry.version)) or known.get(name)
        if editor and oldest and editor.is_before(oldest) and entry.source == "registry":
            yield inference.needs_editor(name, entry.version, oldest, editor)
    for _, _, message, fix in inference.misfits(entries, versions):
        yield f"{message}. {fix}"


def _overruled(selection: Selection, manifest: Manifest, locked: Entries) -> Iterator[str]:
    entries = selection.entries
    for name, asked in manifest.requests.items():
        entry, old = entries[name], locked.get(name)
        is_news = old is None or old.depth == 0 or old.version != entry.version
        if entry.source == "registry" and entry.version != asked and is_news:
            yield (
                f"the manifest asks for {name} {asked}, but {selection.asker(name)} "
                f"raises it to {entry.version}"
            )
    for asker, entry in entries.items():
        for name in sorted(manifest.pinned & entry.dependencies.keys()):
            asked, pinned = entry.dependencies[name], entries[name]
            if pinned.source == "registry" and rank(asked) > rank(pinned.version):
                yield f"{name} is pinned at {pinned.version}, though {asker} asks for {asked}"


def _guesses(selection: Selection, editor: Editor) -> Iterator[str]:
    entries = selection.entries
    # A version that the manifest chose is subject to no minimum.
    guessed = [
        name
        for name in sorted(editor.guessed & entries.keys(), key=lambda x: (MODULES in x, x))
        if entries[name].source == "builtin" or selection.asker(name) != THE_MANIFEST
    ]
    if guessed:
        cause = (
            f"Unity {editor.version} is not installed"
            if editor.version
            else "the project has no ProjectVersion.txt"
        )
        yield (
            f"{cause}, so built-in and minimum versions were guessed from the nearest known "
            f"Editor for: {_some(guessed)}"
        )
    for name, minimum in selection.unlifted.items():
        yield f"the Editor may want {name} {minimum} or later, but {minimum} is not published"
    if unread := ", ".join(" ".join(node) for node in selection.unread):
        yield f"depths are guessed, because these superseded versions were out of reach: {unread}"


def _some(names: list[str]) -> str:
    rest = names[_MOST_NAMES:]
    if len(rest) < 2:
        return ", ".join(names)
    return f"{', '.join(names[:_MOST_NAMES])} and {len(rest)} more"
