"""Unity's inference packages: which a project has, and how they fit ML-Agents and the Editor."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import TypeVar

from registry.errors import InputError
from registry.packages.unity.jsonfile import Document
from registry.packages.unity.lock import Entries, read_lock
from registry.packages.unity.package import find_package_json
from registry.packages.unity.plugin import LOCK, MANIFEST
from registry.packages.unity.project import local_document
from registry.packages.unity.specifiers import local_path
from registry.packages.unity.versions import EditorVersion, parse, rank
from registry.support.findings import Severity

ML_AGENTS = "com.unity.ml-agents"
BARRACUDA = "com.unity.barracuda"
SENTIS = "com.unity.sentis"
INFERENCE_ENGINE = "com.unity.ai.inference"
ENGINES = (BARRACUDA, SENTIS, INFERENCE_ENGINE)

# From each version on, the oldest Editor that the package's own package.json allows.
_OLDEST_EDITOR = {
    BARRACUDA: {"1.0.2": "2018.4.0", "1.4.0-0": "2019.4.0"},
    SENTIS: {
        "1.0.0-0": "2021.3.0",
        "1.3.0-0": "2023.2.0",
        "2.0.0": "2022.3.0",
        "2.1.0": "2022.3.11",
    },
    INFERENCE_ENGINE: {"2.2.0": "6000.0.0"},
    ML_AGENTS: {
        "1.0.0-0": "2018.4.0",
        "2.0.0-0": "2019.4.0",
        "2.2.0-0": "2020.3.0",
        "2.3.0-exp.3": "2021.3.0",
        "3.0.0-0": "2022.3.0",
        "3.0.0": "2023.2.0",
        "4.0.0": "6000.0.0",
    },
}
# What ML-Agents asks for from each version on, for when no lock says.
_ASKS = {
    "1.0.0-0": {BARRACUDA: ""},
    "3.0.0-0": {SENTIS: "1.2.0-exp.2"},
    "3.0.0": {SENTIS: "2.1.0"},
    "4.0.0": {INFERENCE_ENGINE: "2.2.1"},
}
_T = TypeVar("_T")


def locked_versions(project: Path) -> dict[str, str]:
    """The versions of ML-Agents and the inference packages in a project, by package name.

    One that comes from git, or from a folder that is absent, has no known version and is left out.
    """
    lock = (project / MANIFEST).with_name(LOCK)
    return _versions_in(read_lock(lock), lock.parent) if lock.exists() else {}


def readable_versions(entries: Entries, packages: Path) -> dict[str, str]:
    """The same of any entries; none if a package.json cannot be read, which has its own report."""
    try:
        return _versions_in(entries, packages)
    except InputError:
        return {}


def _versions_in(entries: Entries, packages: Path) -> dict[str, str]:
    found = {}
    for name in sorted(entries.keys() & {ML_AGENTS, *ENGINES}):
        entry, document = entries[name], None
        if entry.source == "embedded":
            file = find_package_json(local_path(packages, entry.version))
            document = Document.read(file) if file else None
        elif entry.source.startswith("local"):
            document = local_document(packages, entry.version)
        version = str((document.value or {}).get("version")) if document else entry.version
        if parse(version) and not _is_alias(entries, name):
            found[name] = version
    return found


def _is_alias(entries: Entries, name: str) -> bool:
    """Since Unity 6.2, Sentis is a built-in that only asks for its successor."""
    return name == SENTIS and name in entries and INFERENCE_ENGINE in entries[name].dependencies


def oldest_editors(versions: Mapping[str, str]) -> dict[str, EditorVersion]:
    """The oldest Editor that each of those packages allows, if that is known."""
    found = {
        n: EditorVersion.parse(_since(_OLDEST_EDITOR[n], v) or "") for n, v in versions.items()
    }
    return {name: oldest for name, oldest in found.items() if oldest}


def needs_editor(name: str, version: str, oldest: EditorVersion, editor: EditorVersion) -> str:
    return f"{name} {version} needs Unity {oldest.text.removesuffix('.0')} or later, not {editor}"


def _since(steps: Mapping[str, _T], version: str) -> _T | None:
    return next(
        (steps[first] for first in reversed([*steps]) if rank(first) <= rank(version)), None
    )


def misfits(
    entries: Entries, versions: Mapping[str, str], unsettled: Collection[str] = ()
) -> Iterator[tuple[str, Severity, str, str]]:
    """The inference packages that this ML-Agents was not written for, why, and what to do."""
    asked = entries[ML_AGENTS].dependencies if ML_AGENTS in entries else {}
    if not asked and ML_AGENTS in versions:
        asked = _since(_ASKS, versions[ML_AGENTS]) or {}
    agents = f"{ML_AGENTS} {versions.get(ML_AGENTS, '')}".strip()
    used = [name for name in ENGINES if name in asked]
    for name in ENGINES if used else ():
        wanted, found = parse(asked.get(name, "")), parse(versions.get(name, ""))
        if found and name not in used:
            if SENTIS not in used or not _is_alias(entries, SENTIS):
                message = f"{agents} runs on {used[0]}; {name} is a second importer of .onnx files"
                yield name, "warning", message, _one_importer(name, used[0])
        elif wanted and found and found < wanted and name in unsettled:
            continue
        elif wanted and found and (found.major != wanted.major or found < wanted):
            # Sentis 2 changed the tensor API. Nothing so plain is known against a later Barracuda.
            severity: Severity = "warning" if name == BARRACUDA and found > wanted else "error"
            message = f"{agents} is written for {name} {wanted}, not {found}"
            yield name, severity, message, f"Ask for {name} {wanted}, or leave it to ML-Agents."


def _one_importer(second: str, used: str) -> str:
    if ENGINES.index(second) < ENGINES.index(used):
        return f"Remove {second}; `registry why {second}` says who asks for it."
    first = min((x for x, asks in _ASKS.items() if second in asks and "-" not in x), key=rank)
    return f"To move to it, ask for {ML_AGENTS} {first}, which brings it. Otherwise remove it."
