"""Draft the manifest for a Unity project: its models, with their agents and demos."""

from collections.abc import Collection, Sequence
from pathlib import Path

from registry.errors import InputError, PolicyError
from registry.formats.onnx.reading import describe_model, read_proto
from registry.hooks.loading import installed
from registry.mlagents.contract import Contract
from registry.mlagents.episodes import fitting_sensors
from registry.mlagents.prefabs.agents import agents_using
from registry.mlagents.recordings.reader import DemoReader
from registry.mlagents.review import declared_contract
from registry.packages.unity import inference
from registry.packages.unity.assets import asset_guid, find_assets
from registry.packages.unity.jsonfile import Document
from registry.packages.unity.manifest import Manifest
from registry.packages.unity.plugin import MANIFEST, find_unity_project
from registry.support.observer import SILENT, Observer
from registry.support.paths import relative_path
from registry.worker.model import Model

_UNNAMED = "My Behavior"


def unity_starter(
    folder: Path, observer: Observer = SILENT
) -> tuple[list[str], list[dict[str, str]]] | None:
    """Return the project's static backends, and ``[[models]]`` for a manifest in ``folder``.

    Outside a Unity project, return None.
    """
    project = find_unity_project(folder)
    if project is None:
        return None
    packages = _inference_packages(project, observer)
    statics = installed().static_backends.values()
    backends = [backend.name for backend in statics if backend.distribution in packages]
    assets = Path(relative_path(project / "Assets"))
    for file in find_assets(assets, ".nn"):
        observer.warn(f"{file} is left out: only Barracuda reads .nn files. Export it as ONNX")
    models, demos = list(find_assets(assets, ".onnx")), _demos(assets, observer)
    entries = []
    with observer.activity("Finding agents and demos", len(models)) as advance:
        for model in models:
            try:
                entries.append(_entry(model, assets, demos))
            except InputError as error:
                observer.warn(f"{model} is listed with no prefab or demo: {error}")
                entries.append({"path": model})
            advance()
    paired = {entry.get("demo") for entry in entries}
    for demo in demos:
        if demo.path not in paired:
            observer.note(f"{demo.path} is not listed with any policy")
    return backends, [
        {key: relative_path(file, folder) for key, file in entry.items()} for entry in entries
    ]


def _inference_packages(project: Path, observer: Observer) -> set[str]:
    """Name the inference packages that the lock has or, if there is none yet, will have."""
    entries = inference.locked_entries(project)
    if not entries:
        observer.warn("the Unity project has no lock; run `registry resolve` before `check`")
        entries = inference.known_entries(Manifest(Document.read(project / MANIFEST)), {})
    versions = inference.readable_versions(entries, project / "Packages")
    packages = set(versions)
    requested = inference.requested_engine(entries, versions)
    if requested and requested[0].package not in entries:
        packages.add(requested[0].package)
    return packages


def _demos(assets: Path, observer: Observer) -> list[DemoReader]:
    demos = []
    for file in find_assets(assets, ".demo"):
        try:
            demos.append(DemoReader(file, observer=SILENT))
        except InputError as error:
            observer.warn(f"a demo is left out: {error}")
    return demos


def _entry(path: Path, assets: Path, demos: Sequence[DemoReader]) -> dict[str, Path]:
    proto = read_proto(path)
    model = describe_model(proto, path)
    entry = {"path": path}
    contract = declared_contract(proto, model)
    if contract is None:
        return entry
    guid = asset_guid(path)
    agents = agents_using(guid, assets)[0] if guid else []
    if agents:
        entry["prefab"] = assets
    behaviors = {agent.name for agent in agents} - {_UNNAMED}
    if demo := _best_demo(demos, behaviors, contract, model):
        entry["demo"] = demo
    return entry


def _best_demo(
    demos: Sequence[DemoReader], behaviors: Collection[str], contract: Contract, model: Model
) -> Path | None:
    """Choose the demo that most likely goes with a policy, since no guid ties the two.

    A demo of the policy's own behaviour comes first, even if it no longer fits. Then comes one that
    fits, and then the one in the nearest folder.
    """
    ranks = {}
    for demo in demos:
        is_same_behavior = demo.behavior.partition("?")[0] in behaviors
        fits = _fits(demo, contract, model)
        if is_same_behavior or fits:
            shared = set(demo.path.resolve().parents) & set(model.path.resolve().parents)
            ranks[demo.path] = is_same_behavior, fits, len(shared)
    return max(ranks, key=ranks.__getitem__, default=None)


def _fits(demo: DemoReader, contract: Contract, model: Model) -> bool:
    try:
        fitting_sensors(demo, contract.api or 0, model)
    except PolicyError:
        return False
    continuous, branches = demo.actions.continuous, list(demo.actions.branches)
    if (continuous, sum(branches)) != (contract.continuous, contract.discrete):
        return False
    return contract.branches is None or list(contract.branches) == branches
