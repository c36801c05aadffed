"""What a first manifest says of a Unity project: its models, with their agents and demos."""

from collections.abc import Collection, Sequence
from pathlib import Path

from registry.errors import InputError, PolicyError
from registry.hooks.loading import installed
from registry.models.assets import asset_guid, find_assets
from registry.models.contract import Contract
from registry.models.episodes import fitting_sensors
from registry.models.prefabs import agents_using
from registry.models.reading import describe_model, read_proto
from registry.models.review import declared_contract
from registry.packages.unity.inference import locked_versions
from registry.packages.unity.project import find_project
from registry.recordings.reader import DemoReader
from registry.runtime.model import Model
from registry.support.observer import SILENT, Observer
from registry.support.paths import relative_path

_UNNAMED = "My Behavior"


def unity_starter(
    folder: Path, observer: Observer = SILENT
) -> tuple[list[str], list[dict[str, str]]] | None:
    """The static backends in the project's lock, and ``[[models]]`` for a manifest in ``folder``.

    None outside a Unity project.
    """
    if (project := find_project(folder)) is None:
        return None
    locked = locked_versions(project)
    statics = installed().static_backends.values()
    backends = [each.name for each in statics if each.distribution in locked]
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
    for demo in (each.path for each in demos if each.path not in paired):
        observer.note(f"{demo} is not listed with any policy")
    return backends, [
        {key: relative_path(file, folder) for key, file in entry.items()} for entry in entries
    ]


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
    if (contract := declared_contract(proto, model)) is None:
        return entry
    guid = asset_guid(path)
    if agents := agents_using(guid, assets)[0] if guid else []:
        entry["prefab"] = assets
    behaviors = {agent.name for agent in agents} - {_UNNAMED}
    if demo := _best_demo(demos, behaviors, contract, model):
        entry["demo"] = demo
    return entry


def _best_demo(
    demos: Sequence[DemoReader], behaviors: Collection[str], contract: Contract, model: Model
) -> Path | None:
    """No guid ties a demo to a policy. One of its agent counts even if it has ceased to fit."""
    ranks = {
        demo.path: (
            demo.behavior.partition("?")[0] in behaviors,
            _fits(demo, contract, model),
            len({*demo.path.resolve().parents} & {*model.path.resolve().parents}),
        )
        for demo in demos
    }
    return max((x for x in ranks if any(ranks[x][:2])), key=ranks.__getitem__, default=None)


def _fits(demo: DemoReader, contract: Contract, model: Model) -> bool:
    try:
        fitting_sensors(demo, contract.api or 0, model)
    except PolicyError:
        return False
    continuous, branches = demo.actions.continuous, list(demo.actions.branches)
    return (continuous, sum(branches)) == (contract.continuous, contract.discrete) and (
        contract.branches is None or list(contract.branches) == branches
    )
