"""Faults in what a lock holds: against the manifest, the Editor and ML-Agents."""

from collections.abc import Iterator, Sequence

from registry.errors import ConflictError
from registry.hooks.ecosystems import Fault
from registry.packages.addresses import host_of, is_allowed, reach
from registry.packages.audit_rules import RESOLVE
from registry.packages.unity import inference
from registry.packages.unity.editor import Editor, contradictions
from registry.packages.unity.lock import Entries, Entry, Lock, cycle_text, find_cycle
from registry.packages.unity.manifest import Manifest
from registry.packages.unity.package import Package
from registry.packages.unity.staleness import select_from_lock, staleness
from registry.packages.unity.versions import EditorVersion, is_prerelease, oldest_editor
from registry.support.findings import Severity

_UPGRADE_EDITOR = "Upgrade the Editor, or use an older version of the package."


def entry_faults(
    lock: Lock, manifest: Manifest | None, editor: EditorVersion | None
) -> Iterator[Fault]:
    entries, fault = lock.entries, lock.document.fault
    for name, entry in entries.items():
        if entry.source == "registry" and is_prerelease(entry.version):
            askers = [n for n, e in entries.items() if e.dependencies.get(name) == entry.version]
            who = "the manifest" if entry.depth == 0 else ", ".join(askers) or "the Editor"
            message = f"{name} {entry.version} is a preview release, asked for by {who}"
            keys = ("dependencies", name, "version")
            fix = "Move to a stable release if there is one."
            yield fault("preview-package", keys, message, fix, "warning")
    if cycle := find_cycle(entries):
        fix = "Remove one of these dependencies."
        yield fault(
            "dependency-cycle", ("dependencies", cycle[0]), cycle_text(cycle), fix, "warning"
        )
    usual = {n: e for n, e in entries.items() if not (manifest and manifest.overrides_builtin(n))}
    if found := contradictions(editor, usual):
        message = f"the lock contradicts ProjectVersion.txt ({editor}): {'; '.join(found.values())}"
        fix = (
            "Run `registry resolve --upgrade`, or commit the ProjectVersion.txt that goes with it."
        )
        yield fault("editor-mismatch", ("dependencies", next(iter(found))), message, fix)


def stale_faults(
    manifest: Manifest,
    lock: Lock,
    on_disk: Entries,
    editor: EditorVersion | None,
    allowed: Sequence[str],
) -> Iterator[Fault]:
    doubts = _doubts(manifest.faults)
    if _doubts(lock.faults) or "duplicate-key" in doubts:
        return
    try:
        selection = select_from_lock(manifest, on_disk, Editor(editor, lock.entries), lock.entries)
    except ConflictError as error:
        if not doubts:
            yield lock.document.fault("stale-lock", (), " ".join(error.message.split()), RESOLVE)
        return
    for name, reason in staleness(selection, lock.entries).items():
        old, new = lock.entries.get(name), selection.entries.get(name)
        edited = new and (old is None or (old.depth == 0 and old.version != new.version))
        if doubts and not (edited and name in manifest.requests):
            continue  # A faulty line of the manifest may explain any other difference.
        if old and new and _moves_to_internal_host(old, new, allowed):
            continue  # The manifest's registry is the fault, and resolving would only spread it.
        yield lock.document.fault("stale-lock", ("dependencies", name, "version"), reason, RESOLVE)


def _doubts(faults: Sequence[Fault]) -> set[str]:
    """A slip of a comma leaves no doubt about what was meant. Any other fault does."""
    return {fault.rule for fault in faults if not fault.rule.endswith("-comma")}


def _moves_to_internal_host(old: Entry, new: Entry, allowed: Sequence[str]) -> bool:
    if old.version != new.version or old.url == new.url:
        return False
    host = host_of(new.url or "")
    return bool(host) and reach(host) == "internal" and not is_allowed(host, allowed)


def editor_faults(manifest: Manifest, package: Package, editor: EditorVersion) -> Iterator[Fault]:
    """For a package on disk, whose package.json names its oldest Editor."""
    fields = package.document.value or {}
    oldest = oldest_editor(fields)
    if oldest and editor.stream < oldest.stream:
        message = (
            f"{package.name} is for Unity {fields['unity']} or later; the project has {editor}"
        )
        keys = ("dependencies", package.name)
        yield manifest.document.fault("editor-too-old", keys, message, _UPGRADE_EDITOR, "warning")


def inference_faults(
    manifest: Manifest, lock: Lock | None, editor: EditorVersion | None
) -> Iterator[Fault]:
    """Judged by the lock, and by the manifest for what the lock lacks."""
    locked = lock.entries if lock else {}
    entries = {n: Entry(text, "registry") for n, text in manifest.requests.items()} | locked
    versions = inference.readable_versions(entries, manifest.folder)

    def fault(rule: str, name: str, message: str, fix: str, severity: Severity) -> Fault:
        document = manifest.document if name in manifest.requests or not lock else lock.document
        return document.fault(rule, ("dependencies", name), message, fix, severity)

    for name, oldest in inference.oldest_editors(versions).items():
        if editor and editor.is_before(oldest) and entries[name].source == "registry":
            message = inference.needs_editor(name, versions[name], oldest, editor)
            yield fault("editor-too-old", name, message, _UPGRADE_EDITOR, "error")
    # Resolving will raise a manifest's version that is too low, unless it is pinned.
    unsettled = entries.keys() - locked.keys() - manifest.pinned
    for name, severity, message, fix in inference.misfits(entries, versions, unsettled):
        yield fault("inference-mismatch", name, message, fix, severity)
