"""Unity's inference packages: which a project has, and how they fit ML-Agents and the Editor."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from registry.errors import InputError
from registry.packages.unity.facts import Engine, facts
from registry.packages.unity.jsonfile import Document
from registry.packages.unity.lock import Entries, Entry, read_lock
from registry.packages.unity.manifest import Manifest
from registry.packages.unity.package import find_package_json
from registry.packages.unity.plugin import LOCK, MANIFEST, find_unity_project
from registry.packages.unity.project import local_document
from registry.packages.unity.specifiers import local_path
from registry.packages.unity.versions import EditorVersion, parse, rank
from registry.support.findings import Severity

ML_AGENTS = "com.unity.ml-agents"
BARRACUDA = "com.unity.barracuda"


class Misfit(NamedTuple):
    package: str
    severity: Severity
    message: str
    fix: str


def locked_entries(project: Path) -> Entries:
    """Return the entries of a project's lock, or none if it has no lock."""
    lock = (project / MANIFEST).with_name(LOCK)
    return read_lock(lock) if lock.exists() else {}


def known_entries(manifest: Manifest, locked: Entries) -> Entries:
    """Return the lock's entries, and the manifest's for what the lock lacks."""
    asked = {name: Entry(text, "registry") for name, text in manifest.requests.items()}
    return {**asked, **locked}


def locked_unity_versions(path: str | os.PathLike[str]) -> tuple[Path, dict[str, str]] | None:
    """Return the lock of the Unity project that holds ``path``, or None outside a project.

    With it come the versions of ML-Agents and the inference packages, by package name. One that
    comes from git, or from a folder that is absent, has no known version and is left out.
    """
    project = find_unity_project(path)
    if project is None:
        return None
    lock = (project / MANIFEST).with_name(LOCK)
    return lock, _versions_in(locked_entries(project), lock.parent)


def readable_versions(entries: Entries, packages: Path) -> dict[str, str]:
    """Return the versions of ML-Agents and the inference packages.

    Return none if a package.json is unreadable, because that is reported elsewhere.
    """
    try:
        return _versions_in(entries, packages)
    except InputError:
        return {}


def _versions_in(entries: Entries, packages: Path) -> dict[str, str]:
    found = {}
    for name in sorted(entries.keys() & {ML_AGENTS, *facts().engines}):
        entry, document = entries[name], None
        if entry.source == "embedded":
            file = find_package_json(local_path(packages, entry.version))
            document = Document.read(file) if file else None
        elif entry.source.startswith("local"):
            document = local_document(packages, entry.version)
        version = str((document.value or {}).get("version")) if document else entry.version
        if parse(version) and not successor_of(entries, name):
            found[name] = version
    return found


def successor_of(entries: Entries, name: str) -> str | None:
    """Return the package that ``name`` stands for, if it is an empty shim, as Sentis 2.2 is."""
    needs = entries[name].dependencies if name in entries else {}
    for shim in facts().shims:
        if shim.package == name and shim.successor in needs:
            return shim.successor
    return None


def requested_engine(entries: Entries, versions: Mapping[str, str]) -> tuple[Engine, str] | None:
    """Return the inference package that ML-Agents asks for, and the version if that is known."""
    engines = facts().engines
    asked = entries[ML_AGENTS].dependencies if ML_AGENTS in entries else {}
    for name in engines:
        if name in asked:
            return engines[name], asked[name]
    if asked or ML_AGENTS not in versions:
        return None
    for row in reversed(facts().requests):
        if row.covers(versions[ML_AGENTS]):
            return engines[row.package], row.version
    return None


def agents_series(entries: Entries, versions: Mapping[str, str]) -> str | None:
    """Return the version of ML-Agents. For one from git, tell its series by what it asks for."""
    if ML_AGENTS in versions:
        return versions[ML_AGENTS]
    asked = entries[ML_AGENTS].dependencies if ML_AGENTS in entries else {}
    for row in reversed(facts().requests):
        if row.package in asked and rank(asked[row.package]) >= rank(row.lowest or row.version):
            return row.since
    return None


def oldest_editors(versions: Mapping[str, str]) -> dict[str, EditorVersion]:
    """Return the oldest Editor that each of those packages allows, if that is known."""
    found = {}
    for row in facts().editors:  # A later row replaces an earlier one.
        oldest = EditorVersion.parse(row.oldest)
        if oldest and row.package in versions and row.covers(versions[row.package]):
            found[row.package] = oldest
    return found


def needs_editor(name: str, version: str, oldest: EditorVersion, editor: EditorVersion) -> str:
    return f"{name} {version} needs Unity {oldest.text.removesuffix('.0')} or later, not {editor}"


def is_editors_choice(name: str, entries: Entries, manifest: Manifest) -> bool:
    """Return True if the Editor set a package's version, since nothing else asks for it."""
    entry = entries[name]
    if entry.source != "registry":
        return entry.source == "builtin"
    if manifest.strategy != "lowest" or manifest.requests.get(name) == entry.version:
        return False
    askers = [other for other in entries.values() if other.dependencies.get(name) == entry.version]
    return all(asker.source == "builtin" for asker in askers)


def misfits(entries: Entries, versions: Mapping[str, str], manifest: Manifest) -> Iterator[Misfit]:
    """Yield the inference packages that this ML-Agents was not written for."""
    requested = requested_engine(entries, versions)
    if requested is None:
        return
    used, wanted = requested[0].package, requested[1]
    agents = f"{ML_AGENTS} {versions.get(ML_AGENTS, '')}".strip()
    successor = successor_of(entries, used)
    if successor:
        message = (
            f"{agents} does not compile against {used} {entries[used].version}, "
            f"which is an empty shim for {successor}"
        )
        yield Misfit(ML_AGENTS, "error", message, f"Ask for {_first_with(successor)} or later.")
    for name in facts().engines:
        if name in versions and name not in (used, successor):
            message = f"{agents} runs on {used}; {name} is a second importer of .onnx files"
            yield Misfit(name, "warning", message, _one_importer(name, used))
    if used not in versions or not parse(wanted):
        return
    found = versions[used]
    if rank(found).major == rank(wanted).major and rank(found) >= rank(wanted):
        return
    # Sentis 2 changed the tensor API. Nothing so plain is known against a later Barracuda.
    is_harmless = used == BARRACUDA and rank(found) > rank(wanted)
    message = f"{agents} is written for {used} {wanted}, not {found}"
    if rank(found) < rank(wanted) or not is_editors_choice(used, entries, manifest):
        fix = f"Ask for {used} {wanted}, or leave it to ML-Agents."
        yield Misfit(used, "warning" if is_harmless else "error", message, fix)
    elif not is_harmless:
        fix = f"Move to a newer {ML_AGENTS}, or ask for {used} {wanted} in the manifest."
        yield Misfit(ML_AGENTS, "error", f"{message}, which this Editor takes in its place", fix)


def _one_importer(second: str, used: str) -> str:
    order = list(facts().engines)
    if order.index(second) < order.index(used):
        return f"Remove {second}; `registry why {second}` says who asks for it."
    return f"To move to it, ask for {_first_with(second)}, which brings it. Otherwise remove it."


def _first_with(engine: str) -> str:
    """Name the first stable ML-Agents that asks for an inference package."""
    rows = [row for row in facts().requests if row.package == engine]
    stable = [row.since for row in rows if not rank(row.since).prerelease]
    return f"{ML_AGENTS} {stable[0]}"
