"""Bring a Unity project's lock up to date."""

from pathlib import Path

from registry.errors import ConflictError, InputError, RegistryError
from registry.hooks.ecosystems import Resolution, ResolveRequest
from registry.packages.addresses import public
from registry.packages.unity import versions
from registry.packages.unity.catalog import THREADS, Catalog
from registry.packages.unity.changes import caveats, describe_changes
from registry.packages.unity.editor import LET_EDITOR_WRITE, Editor, contradictions
from registry.packages.unity.jsonfile import Document, raise_first
from registry.packages.unity.lock import (
    Entries,
    Entry,
    Lock,
    cycle_text,
    find_cycle,
    render,
    salvage,
)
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


def resolve_project(request: ResolveRequest) -> Resolution:
    warn = request.observer.warn
    manifest = Manifest(Document.read(request.manifest))
    raise_first(manifest.findings)
    path = request.manifest.with_name(LOCK)
    if not manifest.uses_lock:
        warn(f"{request.manifest} sets enableLockFile to false, so Unity keeps no lock")
        return Resolution(lock=path, changes=())
    locked, defect, newline = _old_lock(path, upgrade=request.upgrade)
    on_disk = supplied_on_disk(manifest, locked, warn)
    editor = Editor(read_editor_version(path.parent), locked, upgrade=request.upgrade)
    foreign, doubtful = contradictions(editor.version, {} if editor.installed else locked)
    if doubtful and not foreign:
        reason = min(doubtful.values())
        warn(f"the lock may not be from Unity {editor.version}: {reason}. {LET_EDITOR_WRITE}")
    if not request.upgrade:
        reasons = (defect,) if defect else _reasons(manifest, on_disk, editor, locked)
        if request.check or not reasons:
            if foreign:
                warn(
                    f"the lock was not written by Unity {editor.version}: {min(foreign.values())}; "
                    "`registry resolve --upgrade` writes it for that Editor"
                )
            if not reasons and (cycle := find_cycle(locked)):
                warn(cycle_text(cycle))
            return Resolution(lock=path, changes=reasons)
        if foreign:  # The lock will be rewritten anyway, so write it for the right Editor.
            editor = Editor(editor.version, locked, upgrade=True)
    on_disk = without_vanished(on_disk, path.parent)
    with request.observer.activity("Resolving Unity packages"):
        entries = _select(request, manifest, on_disk, editor, {} if request.upgrade else locked)
    changes = (*filter(None, [defect]), *describe_changes(locked, entries))
    return Resolution(lock=path, changes=changes, content=render(entries, locked, newline))


def _reasons(
    manifest: Manifest, on_disk: Entries, editor: Editor, locked: Entries
) -> tuple[str, ...]:
    return tuple(staleness(select_from_lock(manifest, on_disk, editor, locked), locked).values())


def _old_lock(path: Path, *, upgrade: bool) -> tuple[Entries, str | None, str]:
    """Return a lock's usable entries, any defect that forces a rewrite, and its line ending."""
    if not path.exists():
        return {}, "no lock to start from", "\n"
    try:
        lock = Lock(Document.read(path))
        newline = "\r\n" if "\r\n" in lock.document.text else "\n"
        if lock.conflicted:
            entries = salvage(lock.document.text)
            return entries, f"a merge conflict at line {lock.findings[0].line}", newline
        raise_first(lock.findings)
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
    from registry.packages.unity.upmconfig import UpmConfig

    wanted = git_requests(manifest, on_disk)
    commits = parallel_map(
        lambda name: _git_entry(name, wanted[name], locked.get(name), request), wanted, THREADS
    )
    supplied = {**on_disk, **dict(zip(wanted, commits, strict=True))}
    config = UpmConfig()
    with Client(offline=request.offline, authorities=config.ca_file) as client:
        registries = Registries(client, config, request.mirrors, refresh=request.upgrade)
        catalog = Catalog(manifest, editor, locked, registries)
        selection = Selection(manifest, supplied, editor, catalog)
        if selection.unknown:
            raise _not_found(selection.unknown[0], selection, catalog)
        _refuse_cycle(selection)
        entries = selection.measured()
    for caveat in caveats(selection, manifest, editor, locked, registries.oldest_editors):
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
            other
            for other, candidate in selection.entries.items()
            if candidate.dependencies.get(name) == entry.version
        )
        return ConflictError(
            "a package may ask only for plain versions, not for ranges, paths or URLs"
            + selection.chain(name, asker),
            hint=f"Add {name} to the project's manifest, or correct {asker}.",
        )
    chain = selection.chain(name, selection.asker(name))
    if published := catalog.published(name):
        asked = versions.rank(entry.version)
        lower = [version for version in published if versions.rank(version) <= asked]
        higher = [version for version in published if versions.rank(version) > asked]
        nearest = lower[-3:] + higher[:3]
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
            cycle_text(cycle) + selection.origin(cycle[0]),
            hint="Remove one of these dependencies, or move to versions without it.",
        )
