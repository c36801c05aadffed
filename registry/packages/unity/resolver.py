"""Bring a Unity project's lock up to date."""

from collections.abc import Iterator
from pathlib import Path

from registry.errors import ConflictError, InputError, RegistryError
from registry.hooks.ecosystems import Resolution, ResolveRequest
from registry.packages.addresses import public
from registry.packages.unity import versions
from registry.packages.unity.catalog import THREADS, Catalog
from registry.packages.unity.editor import Editor, contradictions
from registry.packages.unity.jsonfile import Document, raise_first
from registry.packages.unity.lock import Entries, Entry, Lock, find_cycle, render, salvage
from registry.packages.unity.manifest import Manifest
from registry.packages.unity.plugin import LOCK
from registry.packages.unity.project import (
    package_entry,
    read_editor_version,
    supplied_on_disk,
    without_vanished,
)
from registry.packages.unity.selection import THE_MANIFEST, Selection
from registry.packages.unity.staleness import (
    git_requests,
    locked_commit,
    select_from_lock,
    staleness,
)
from registry.support.processes import parallel_map

_ACTIVITY = "Resolving Unity packages"


def resolve_project(request: ResolveRequest) -> Resolution:
    warn = request.observer.warn
    manifest = Manifest(Document.read(request.manifest))
    raise_first(manifest.faults)
    path = request.manifest.with_name(LOCK)
    if not manifest.uses_lock:
        warn(f"{request.manifest} sets enableLockFile to false, so Unity keeps no lock")
        return Resolution(lock=path, changes=())
    locked, defect, newline = _old_lock(path, upgrade=request.upgrade)
    on_disk = supplied_on_disk(manifest, locked, warn)
    editor = Editor(read_editor_version(path.parent), locked, upgrade=request.upgrade)
    if not request.upgrade:
        if not editor.installed and (found := contradictions(editor.version, locked)):
            warn(
                f"the lock was not written by Unity {editor.version}: {min(found.values())}; "
                "`registry resolve --upgrade` writes it for that Editor"
            )
        if defect and request.check:
            return Resolution(lock=path, changes=(defect,))
        if not defect:
            selection = select_from_lock(manifest, on_disk, editor, locked)
            reasons = tuple(staleness(selection, locked).values())
            if not reasons and (cycle := find_cycle(locked)):
                warn(f"dependencies form a cycle: {' -> '.join(cycle)}")
            if request.check or not reasons:
                return Resolution(lock=path, changes=reasons)
    on_disk = without_vanished(on_disk, path.parent)
    request.observer.begin(_ACTIVITY)
    try:
        entries = _select(request, manifest, on_disk, editor, {} if request.upgrade else locked)
    finally:
        request.observer.end(_ACTIVITY)
    changes = (*filter(None, [defect]), *_changes(locked, entries))
    return Resolution(lock=path, changes=changes, content=render(entries, locked, newline))


def _old_lock(path: Path, *, upgrade: bool) -> tuple[Entries, str | None, str]:
    """Its usable entries, why it must be written whatever they say, and its line ending."""
    if not path.exists():
        return {}, "no lock to start from", "\n"
    try:
        lock = Lock(Document.read(path))
        newline = "\r\n" if "\r\n" in lock.document.text else "\n"
        if lock.conflicted:
            entries = salvage(lock.document.text)
            return entries, f"a merge conflict at line {lock.faults[0].line}", newline
        raise_first(lock.faults)
    except InputError:
        if upgrade:
            return {}, "no readable lock to start from", "\n"
        raise
    return lock.entries, None, newline


def _select(
    request: ResolveRequest, manifest: Manifest, on_disk: Entries, editor: Editor, locked: Entries
) -> dict[str, Entry]:
    from registry.packages.http import Client
    from registry.packages.unity.registries import Registries

    wanted = git_requests(manifest, on_disk)
    commits = parallel_map(
        lambda n: _git_entry(n, wanted[n], locked.get(n), request), wanted, THREADS
    )
    supplied = {**on_disk, **dict(zip(wanted, commits, strict=True))}
    with Client(offline=request.offline) as client:
        registries = Registries(client, request.mirrors, refresh=request.upgrade)
        catalog = Catalog(manifest, editor, locked, registries)
        selection = Selection(manifest, supplied, editor, catalog)
        if selection.unknown:
            raise _not_found(selection.unknown[0], selection, catalog)
        _refuse_cycle(selection)
        entries = selection.measured()
    for caveat in _caveats(selection, manifest, editor):
        request.observer.warn(caveat)
    return entries


def _git_entry(name: str, text: str, locked: Entry | None, request: ResolveRequest) -> Entry:
    from registry.packages.unity.git import fetch_package

    if entry := locked_commit(locked, text):
        return entry
    try:
        commit, document = fetch_package(text, request.mirrors, offline=request.offline)
        return package_entry(name, text, document, commit)
    except RegistryError as error:
        message = f"{error}\n  {THE_MANIFEST} asks for {name} {public(text)}"
        raise type(error)(message, hint=error.hint) from None


def _not_found(name: str, selection: Selection, catalog: Catalog) -> RegistryError:
    entry = selection.entries[name]
    if not versions.parse(entry.version):
        asker = next(
            n for n, e in selection.entries.items() if e.dependencies.get(name) == entry.version
        )
        return ConflictError(
            "a package may ask only for plain versions, not for ranges, paths or URLs"
            + selection.chain(name, asker),
            hint=f"Add {name} to the project's manifest, or correct {asker}.",
        )
    chain = selection.chain(name, selection.asker(name))
    if published := catalog.published(name):
        higher = [each for each in published if versions.rank(each) > versions.rank(entry.version)]
        nearest = [*[each for each in published if each not in higher][-3:], *higher[:3]]
        return ConflictError(
            f"{entry.url} has no version {entry.version} of {name}{chain}",
            hint=f"The nearest published versions are {', '.join(nearest)}.",
        )
    return ConflictError(
        f"{entry.url} has no package called {name}{chain}",
        hint="Check the name, and that a scope in scopedRegistries sends it to the right registry.",
    )


def _refuse_cycle(selection: Selection) -> None:
    if cycle := find_cycle(selection.entries):
        raise ConflictError(
            f"dependencies form a cycle: {' -> '.join(cycle)}{selection.origin(cycle[0])}",
            hint="Remove one of these dependencies, or move to versions without it.",
        )


def _caveats(selection: Selection, manifest: Manifest, editor: Editor) -> Iterator[str]:
    entries = selection.entries
    # A version that the manifest chose is subject to no minimum.
    guessed = [
        name
        for name in sorted(editor.guessed & entries.keys())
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
            f"Editor for: {', '.join(guessed)}"
        )
    for name, minimum in selection.unlifted.items():
        yield f"the Editor may want {name} {minimum} or later, but {minimum} is not published"
    if unread := ", ".join(" ".join(node) for node in selection.unread):
        yield f"depths are guessed, because these superseded versions were out of reach: {unread}"
    for asker, entry in entries.items():
        for name in sorted(manifest.pinned & entry.dependencies.keys()):
            asked, pinned = entry.dependencies[name], entries[name]
            if pinned.source == "registry" and versions.rank(asked) > versions.rank(pinned.version):
                yield f"{name} is pinned at {pinned.version}, though {asker} asks for {asked}"


def _changes(old: Entries, new: Entries) -> Iterator[str]:
    for name in sorted({*old, *new}):
        if name not in old:
            yield f"added {name} {new[name].version}"
        elif name not in new:
            yield f"removed {name} {old[name].version}"
        else:
            before, after = vars(old[name]), vars(new[name])
            moves = [
                "its dependencies"
                if key == "dependencies"
                else f"{key} {before[key]} -> {after[key]}"
                for key in before
                if before[key] != after[key]
            ]
            if moves:
                yield f"changed {name}: {', '.join(moves)}"
