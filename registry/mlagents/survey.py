"""Find every agent of a Unity project, and the model that each really uses."""

import os
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from registry.errors import InputError
from registry.formats.known import format_of
from registry.mlagents.prefabs.agents import INFERENCE_ONLY, Agent, all_agents
from registry.packages.unity import inference
from registry.packages.unity.assets import asset_guid, find_assets
from registry.packages.unity.facts import Engine, facts
from registry.packages.unity.lock import Entries
from registry.packages.unity.specifiers import local_path
from registry.support.findings import Finding, Severity


@dataclass(frozen=True)
class Unusable:
    """An agent's model that cannot be run, or cannot be checked."""

    subject: Path
    """The model's file, or the agent's if there is none."""
    finding: Finding
    excuse: str | None
    """Why the agent does not need it."""
    is_unchecked: bool = False
    """Nothing is known to be wrong with it."""


@dataclass
class Survey:
    root: Path
    versions: dict[str, str]
    """The locked versions of ML-Agents and the inference packages."""
    series: str | None
    """The version of ML-Agents or, for one from git, the oldest version that it could be."""
    engine: Engine | None
    """The inference package that ML-Agents runs on."""
    agents: list[Agent]
    models: dict[Path, list[Agent]] = field(default_factory=dict)
    """The ONNX files that can be checked, with the agents that use each."""
    unusable: list[Unusable] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    """The findings that belong to no model."""


def survey_project(root: Path, listed: Collection[Path]) -> Survey:
    """Survey the Unity project in ``root``. ``listed`` holds the real paths of listed models.

    Every other model is opened here, so that a damaged one fails only the agents that use it.
    """
    entries = inference.locked_entries(root)
    versions = inference.readable_versions(entries, root / "Packages")
    agents, unread = all_agents(root)
    series = inference.agents_series(entries, versions)
    survey = Survey(root, versions, series, _engine(entries, versions), agents)
    if unread and (agents or inference.ML_AGENTS in entries):
        others = f" or {len(unread) - 1} more" if unread[1:] else ""
        message = f"cannot tell whether there is an agent in this file{others}"
        fix = "Run `git lfs pull`, or set Asset Serialization to Force Text."
        finding = Finding("prefab-cannot-tell", "warning", str(unread[0]), None, message, fix)
        survey.findings.append(finding)

    files = _model_files(root, entries, agents) if agents else {}
    for guid, path in files.items():
        users = [agent for agent in agents if agent.uses(guid)]
        is_needed = any(agent.excuse is None for agent in users)
        if users:
            _add_model(survey, guid, path, users, is_needed and path.resolve() in listed)
    for agent in agents:
        if agent.model not in files:
            _add_agent_without_model(survey, agent, has_spare=not agent.assets.isdisjoint(files))
    return survey


def _engine(entries: Entries, versions: dict[str, str]) -> Engine | None:
    requested = inference.requested_engine(entries, versions)
    if requested:
        return requested[0]
    # ML-Agents may have been copied into Assets.
    present = [engine for name, engine in facts().engines.items() if name in versions]
    return present[0] if len(present) == 1 else None


def _model_files(root: Path, entries: Entries, agents: Collection[Agent]) -> dict[str, Path]:
    """Find models by guid. Read every .meta file only if an agent's model is not among them."""
    suffixes: set[str] = set()
    for engine in facts().engines.values():
        suffixes.update(f"{suffix}.meta" for suffix in engine.imports)
    folders = [root / "Assets", root / "Packages"]
    files = _by_guid(folders, suffixes)
    lacking = {agent.model for agent in agents if agent.model} - files.keys()
    if lacking:
        folders.append(root / "Library" / "PackageCache")
        for entry in entries.values():
            if entry.source == "local":
                folders.append(Path(os.path.normpath(local_path(root / "Packages", entry.version))))
        everything = _by_guid(folders, [".meta"])
        files |= {guid: everything[guid] for guid in sorted(lacking & everything.keys())}
    return files


def _by_guid(folders: Iterable[Path], suffixes: Collection[str]) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for folder in folders:
        for meta in find_assets(folder, *suffixes):
            path = meta.with_suffix("")
            with suppress(InputError):
                guid = asset_guid(path)
                # A .meta file may have been left behind when its asset was moved.
                if guid and not (guid in files and files[guid].exists()):
                    files[guid] = path
    return files


def _add_model(survey: Survey, guid: str, path: Path, users: list[Agent], trusted: bool) -> None:
    suffix, engine = path.suffix.lower(), survey.engine
    rule, cause, fix = "agent-model-unusable", "", "Give the agent an ONNX export of its policy."
    if not path.exists():
        rule, cause, fix = "agent-model-missing", "which is not there", "Restore the file."
    elif engine and suffix not in engine.imports:
        cause = f"which {engine.package} cannot import"
    elif suffix != ".onnx":
        rule, cause = "agent-model-unchecked", "which only Unity can read"
    elif not trusted:
        try:
            format_of(path).read(path)
        except InputError as error:
            detail = error.message if error.file in (None, str(path)) else error
            cause, fix = f"which cannot be read: {detail}", error.hint or fix
    if not cause:
        survey.models[path] = users
        return
    is_unchecked = rule == "agent-model-unchecked"
    for agent in users:
        if is_unchecked and agent.model != guid:
            continue  # A script on the agent may run any kind of model.
        problem = f"uses {path.name}, {cause}"
        finding = _finding(agent, rule, problem, fix, agent.excuse, is_unchecked)
        survey.unusable.append(Unusable(path, finding, agent.excuse, is_unchecked))


def _add_agent_without_model(survey: Survey, agent: Agent, *, has_spare: bool) -> None:
    excuse = agent.excuse
    if agent.model:
        problem = f"refers to a model that is in no file (guid {agent.model})"
        fix = "Restore the model with its .meta file, or assign another."
    elif agent.behavior_type == INFERENCE_ONLY:
        problem, fix = "is Inference Only and has no model", "Assign one, or set it to Default."
    else:
        return  # It is trained, or follows its heuristic.
    if has_spare:
        excuse = excuse or "a script on it refers to a model, and may assign that"
    finding = _finding(agent, "agent-model-missing", problem, fix, excuse)
    survey.unusable.append(Unusable(agent.file, finding, excuse))


def _finding(
    agent: Agent, rule: str, problem: str, fix: str, excuse: str | None, is_unchecked: bool = False
) -> Finding:
    message = f"the agent {agent.name!r} {problem}"
    severity: Severity = "warning" if excuse or is_unchecked else "error"
    if excuse:
        message += f", but {excuse}"
    return Finding(rule, severity, str(agent.file), agent.line, message, fix)
