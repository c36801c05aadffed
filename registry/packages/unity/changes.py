"""Describe the changes to a lock that is about to be written, and warn about its contents."""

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
    """Yield a line for each changed package, and one for all that changed only in depth."""
    depth_only = []
    for name in sorted({*old, *new}):
        if name not in old:
            yield f"+ {name} {new[name].version}"
        elif name not in new:
            yield f"- {name} {old[name].version}"
        elif replace(old[name], depth=new[name].depth) != new[name]:
            yield f"~ {name}: {_describe_change(old[name], new[name])}"
        elif old[name] != new[name]:
            depth_only.append(name)
    if depth_only:
        yield f"~ only the depth of {_abridged(depth_only)}"


def _describe_change(old: Entry, new: Entry) -> str:
    changes = [f"{old.version} -> {new.version}"] if old.version != new.version else []
    for key in ("source", "url", "hash"):
        before, after = getattr(old, key), getattr(new, key)
        if before and after and before != after:
            changes.append(f"{key} {before} -> {after}")
    if changes:
        return ", ".join(changes)
    return "its dependencies" if old.dependencies != new.dependencies else "its entry"


def caveats(
    selection: Selection,
    manifest: Manifest,
    editor: Editor,
    locked: Entries,
    oldest_editors: Mapping[Node, EditorVersion],
) -> Iterator[str]:
    """Yield warnings about a new lock. ``oldest_editors`` covers the versions that were fetched."""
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
    for misfit in inference.misfits(entries, versions, manifest):
        yield f"{misfit.message}. {misfit.fix}"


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
        for name in sorted(editor.guessed & entries.keys(), key=lambda key: (MODULES in key, key))
        if entries[name].source == "builtin" or selection.asker(name) != THE_MANIFEST
    ]
    if guessed:
        if editor.version:
            cause = f"Unity {editor.version} is not installed"
        else:
            cause = "the project has no ProjectVersion.txt"
        yield (
            f"{cause}, so built-in and minimum versions were guessed from the nearest known "
            f"Editor for: {_abridged(guessed)}"
        )
    for name, minimum in selection.unlifted.items():
        yield f"the Editor may want {name} {minimum} or later, but {minimum} is not published"
    if selection.unread:
        unread = ", ".join(" ".join(node) for node in selection.unread)
        yield f"depths are guessed, because these superseded versions were out of reach: {unread}"


def _abridged(names: list[str]) -> str:
    rest = names[_MOST_NAMES:]
    if len(rest) < 2:
        return ", ".join(names)
    return f"{', '.join(names[:_MOST_NAMES])} and {len(rest)} more"
