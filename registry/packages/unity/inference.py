"""Unity's inference packages: which a project has, and how they fit ML-Agents and the Editor."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import TypeVar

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
    packages = (project / MANIFEST).parent
    return versions_in(read_lock(packages / LOCK), packages)


def versions_in(entries: Entries, packages: Path) -> dict[str, str]:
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


def too_new(versions: Mapping[str, str], editor: EditorVersion) -> Iterator[tuple[str, str]]:
    """The packages that need a newer Editor, each with that Editor."""
    for name, version in versions.items():
        oldest = EditorVersion.parse(_since(_OLDEST_EDITOR[name], version) or "")
        if oldest and editor[:3] < oldest[:3]:
            yield name, oldest.text.removesuffix(".0")


def _since(steps: Mapping[str, _T], version: str) -> _T | None:
    return next(
        (steps[first] for first in reversed([*steps]) if rank(first) <= rank(version)), None
    )


def misfits(
    entries: Entries, versions: Mapping[str, str], unsettled: Collection[str]
) -> Iterator[tuple[str, Severity, str]]:
    """The inference packages that this ML-Agents was not written for, and why."""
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
                yield name, "warning", message
        elif wanted and found and found < wanted and name in unsettled:
            continue
        elif wanted and found and (found.major != wanted.major or found < wanted):
            # Sentis 2 changed the tensor API. Nothing so plain is known against a later Barracuda.
            severity: Severity = "warning" if name == BARRACUDA and found > wanted else "error"
            yield name, severity, f"{agents} is written for {name} {wanted}, not {found}"
