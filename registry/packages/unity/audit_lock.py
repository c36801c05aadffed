"""Faults in what a lock holds: against the manifest, the Editor and ML-Agents."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from registry.errors import ConflictError
from registry.packages.addresses import host_of, is_allowed, reach
from registry.packages.audit_rules import RESOLVE
from registry.packages.unity import inference
from registry.packages.unity.audit_scripts import script_findings
from registry.packages.unity.audit_trainer import trainer_findings
from registry.packages.unity.editor import LET_EDITOR_WRITE, Editor, contradictions
from registry.packages.unity.lock import Entries, Entry, Lock, cycle_text, find_cycle
from registry.packages.unity.manifest import Manifest
from registry.packages.unity.package import Package
from registry.packages.unity.staleness import select_from_lock, staleness
from registry.packages.unity.versions import EditorVersion, is_prerelease, oldest_editor, rank
from registry.support.findings import Finding, Severity

_UPGRADE_EDITOR = "Upgrade the Editor, or use an older version of the package."


def entry_findings(
    lock: Lock, manifest: Manifest | None, editor: EditorVersion | None
) -> Iterator[Finding]:
    entries, finding = lock.entries, lock.document.finding
    for name, entry in entries.items():
        if entry.source == "registry" and is_prerelease(entry.version):
            askers = [n for n, e in entries.items() if e.dependencies.get(name) == entry.version]
            who = "the manifest" if entry.depth == 0 else ", ".join(askers) or "the Editor"
            message = f"{name} {entry.version} is a preview release, asked for by {who}"
            keys = ("dependencies", name, "version")
            fix = "Move to a stable release if there is one."
            yield finding("preview-package", keys, message, fix, "warning")
    if cycle := find_cycle(entries):
        fix = "Remove one of these dependencies."
        message = cycle_text(cycle)
        yield finding("dependency-cycle", ("dependencies", cycle[0]), message, fix, "warning")
    usual = {n: e for n, e in entries.items() if not (manifest and manifest.overrides_builtin(n))}
    certain, likely = contradictions(editor, usual)
    if certain:
        reasons = "; ".join(certain.values())
        message = f"the lock contradicts ProjectVersion.txt ({editor}): {reasons}"
        fix = (
            "Run `registry resolve --upgrade`, or commit the ProjectVersion.txt that goes with it."
        )
        yield finding("editor-mismatch", ("dependencies", next(iter(certain))), message, fix)
    elif likely:
        message = f"the lock may not be from Unity {editor}: {'; '.join(likely.values())}"
        first = next(iter(likely))
        yield finding(
            "editor-mismatch", ("dependencies", first), message, LET_EDITOR_WRITE, "warning"
        )


def stale_findings(
    manifest: Manifest,
    lock: Lock,
    on_disk: Entries,
    editor: EditorVersion | None,
    allowed: Sequence[str],
) -> Iterator[Finding]:
    doubts = _doubts(manifest.findings)
    if _doubts(lock.findings) or "duplicate-key" in doubts:
        return
    try:
        selection = select_from_lock(manifest, on_disk, Editor(editor, lock.entries), lock.entries)
    except ConflictError as error:
        if not doubts:
            yield lock.document.finding("stale-lock", (), " ".join(error.message.split()), RESOLVE)
        return
    for name, reason in staleness(selection, lock.entries).items():
        old, new = lock.entries.get(name), selection.entries.get(name)
        edited = new and (old is None or (old.depth == 0 and old.version != new.version))
        if doubts and not (edited and name in manifest.requests):
            continue  # A faulty line of the manifest may explain any other difference.
        if old and new and _moves_to_internal_host(old, new, allowed):
            continue  # The manifest's registry is the fault, and resolving would only spread it.
        keys = ("dependencies", name, "version")
        yield lock.document.finding("stale-lock", keys, reason, RESOLVE)


def _doubts(findings: Sequence[Finding]) -> set[str]:
    """A slip of a comma leaves no doubt about what was meant. Any other fault does."""
    return {finding.rule for finding in findings if not finding.rule.endswith("-comma")}


def _moves_to_internal_host(old: Entry, new: Entry, allowed: Sequence[str]) -> bool:
    if old.version != new.version or old.url == new.url:
        return False
    host = host_of(new.url or "")
    return bool(host) and reach(host) == "internal" and not is_allowed(host, allowed)


def editor_findings(
    manifest: Manifest, package: Package, editor: EditorVersion
) -> Iterator[Finding]:
    """For a package on disk, whose package.json names its oldest Editor."""
    fields = package.document.value or {}
    oldest = oldest_editor(fields)
    if oldest and editor.stream < oldest.stream:
        message = (
            f"{package.name} is for Unity {fields['unity']} or later; the project has {editor}"
        )
        keys = ("dependencies", package.name)
        yield manifest.document.finding("editor-too-old", keys, message, _UPGRADE_EDITOR, "warning")


def inference_findings(
    manifest: Manifest, lock: Lock | None, editor: EditorVersion | None
) -> Iterator[Finding]:
    """Judged by the lock, and by the manifest for what the lock lacks."""
    locked = lock.entries if lock else {}
    entries = inference.known_entries(manifest, locked)
    versions = inference.readable_versions(entries, manifest.folder)

    def finding(rule: str, name: str, message: str, fix: str, severity: Severity) -> Finding:
        document = manifest.document if name in manifest.requests or not lock else lock.document
        return document.finding(rule, ("dependencies", name), message, fix, severity)

    for name, oldest in inference.oldest_editors(versions).items():
        is_asked_for = not inference.is_editors_choice(name, entries, manifest)
        is_fetched = entries[name].source == "registry"
        if editor and editor.is_before(oldest) and is_fetched and is_asked_for:
            message = inference.needs_editor(name, versions[name], oldest, editor)
            yield finding("editor-too-old", name, message, _UPGRADE_EDITOR, "error")
    requested = inference.requested_engine(entries, versions)
    if requested:
        # Resolving will raise a manifest's version that is too low, unless it is pinned.
        name, wanted = requested[0].package, requested[1]
        if name in versions and name not in locked and name not in manifest.pinned:
            versions[name] = max(versions[name], wanted, key=rank)
    for name, severity, message, fix in inference.misfits(entries, versions, manifest):
        yield finding("inference-mismatch", name, message, fix, severity)


def usage_findings(manifest: Manifest, lock: Lock | None) -> Iterator[Finding]:
    """Check the project's trainer and scripts against its packages."""
    project = Path(os.path.normpath(manifest.folder / ".."))
    entries = inference.known_entries(manifest, lock.entries if lock else {})
    if inference.ML_AGENTS in entries:
        versions = inference.readable_versions(entries, manifest.folder)
        agents = f"{inference.ML_AGENTS} {versions.get(inference.ML_AGENTS, '')}".strip()
        yield from trainer_findings(project, agents, inference.agents_series(entries, versions))
    # Only a whole lock shows that nothing brings a package in.
    if lock and not _doubts(lock.findings) and manifest.requests.keys() <= lock.entries.keys():
        yield from script_findings(project, lock.entries)
