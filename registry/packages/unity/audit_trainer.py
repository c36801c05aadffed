"""Check the mlagents trainer that a project pins against its ML-Agents package and its torch."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from packaging.ranges import VersionRange

from registry.errors import InputError
from registry.packages.projects import within_repository
from registry.packages.python.constraints import (
    PINNING_FILES,
    Constraints,
    both,
    read_constraints,
    read_pinning_file,
)
from registry.packages.unity.assets import SENSOR_SCRIPTS, find_assets, mentioned_guids
from registry.packages.unity.facts import Problem, facts
from registry.project.targets import Versions, parse_versions
from registry.support.files import is_readable, read_text
from registry.support.findings import Finding
from registry.support.paths import relative_path


@dataclass(frozen=True)
class _Pin:
    """What a folder's files allow of a Python package, and the first file that limits it."""

    name: str
    versions: Versions
    file: Path

    def __str__(self) -> str:
        return f"{self.name}{self.versions}"

    def is_within(self, specifier: str) -> bool:
        allowed = self.versions.to_range()
        return not allowed.is_empty and (allowed - _range(specifier)).is_empty

    def finding(self, rule: str, message: str, row: Problem) -> Finding:
        mention = re.compile(rf"""(?:^\s*|["']){self.name}(?![\w.-])""", re.IGNORECASE)
        lines = enumerate(read_text(self.file).split("\n"), 1)
        line = next((number for number, text in lines if mention.search(text)), None)
        message = f"{message}: {row.problem}"
        return Finding(rule, "warning", str(self.file), line, message, row.advice)


def trainer_findings(project: Path, agents: str, series: str | None) -> Iterator[Finding]:
    """Judge the nearest pin of mlagents. ``agents`` names the package, of version ``series``."""
    for folder in _folders(project):
        files = [folder / name for name in PINNING_FILES if is_readable(folder / name)]
        trainer, _ = _read_pin("mlagents", files)
        if trainer:
            if series:
                yield from _package_findings(trainer, project, agents, series)
            yield from _torch_findings(trainer, files)
            return


def _folders(project: Path) -> list[Path]:
    """List the project's folder and, if it is in a repository, those up to the top."""
    above = list(within_repository(project))
    if not (above[-1] / ".git").exists():
        return [project]
    return [project, *(Path(relative_path(folder)) for folder in above[1:])]


def _read_pin(name: str, files: Collection[Path]) -> tuple[_Pin | None, bool]:
    """Return a package's pin, and whether that is all that the files say of its version."""
    pin, is_complete = None, True
    for file in files:
        try:
            limit = read_constraints([file], [name]).get(name)
            demands = Constraints([read_pinning_file(file)]).demands(name)
        except InputError:  # They are not our files.
            is_complete = False
            continue
        if not limit and any(demand.sources for demand in demands):
            is_complete = False  # An address need not show its version.
        if limit and pin:
            pin = _Pin(name, both(pin.versions, limit), pin.file)
        elif limit:
            pin = _Pin(name, limit, file)
    return pin, is_complete


def _package_findings(trainer: _Pin, project: Path, agents: str, series: str) -> Iterator[Finding]:
    for row in facts().trainers:
        if not (row.covers(series) and trainer.is_within(row.mlagents)):
            continue
        message = f"{trainer} does not go with {agents}"
        if row.sensors:
            sensor = _find_sensor(project, row.sensors)
            if sensor is None:
                continue
            message += f" and {sensor}"
        yield trainer.finding("trainer-mismatch", message, row)


def _find_sensor(project: Path, kinds: Collection[str]) -> str | None:
    """Describe the first sensor of those kinds in the project's prefabs and scenes."""
    for file in find_assets(project / "Assets", ".prefab", ".unity"):
        for guid in sorted(SENSOR_SCRIPTS.keys() & (mentioned_guids(file) or ())):
            if SENSOR_SCRIPTS[guid] in kinds:
                return f"the {SENSOR_SCRIPTS[guid]} sensor in {relative_path(file, project)}"
    return None


def _torch_findings(trainer: _Pin, files: Collection[Path]) -> Iterator[Finding]:
    torch, is_complete = _read_pin("torch", files)
    allowed = (torch.versions if torch else Versions()).to_range()
    for row in facts().torches:
        if not trainer.is_within(row.mlagents):
            continue
        if torch and torch.is_within(row.torch):
            yield torch.finding("torch-mismatch", f"{trainer} does not go with {torch}", row)
        elif row.unbounded and is_complete and not allowed.is_disjoint(_range(row.torch)):
            message = f"nothing keeps an installer from giving {trainer} too new a torch"
            yield (torch or trainer).finding("torch-mismatch", message, row)


def _range(specifier: str) -> VersionRange:
    return parse_versions(specifier).to_range()
