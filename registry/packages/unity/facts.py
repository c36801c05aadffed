"""The bundled table of which parts of an ML-Agents project go together."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from registry.packages.unity.versions import rank
from registry.support.paths import BUNDLED


@dataclass(frozen=True, kw_only=True)
class Row:
    source: str


@dataclass(frozen=True, kw_only=True)
class Engine(Row):
    """An inference package."""

    package: str
    namespace: str
    imports: Sequence[str]
    channels_last: bool


@dataclass(frozen=True, kw_only=True)
class Shim(Row):
    package: str
    successor: str


@dataclass(frozen=True, kw_only=True)
class Span(Row):
    """A row that holds for some versions of a Unity package."""

    since: str
    before: str | None = None

    def covers(self, version: str) -> bool:
        if self.before and rank(version) >= rank(self.before):
            return False
        return rank(version) >= rank(self.since)


@dataclass(frozen=True, kw_only=True)
class Request(Span):
    package: str
    version: str = ""
    lowest: str = ""


@dataclass(frozen=True, kw_only=True)
class OldestEditor(Span):
    package: str
    oldest: str


@dataclass(frozen=True, kw_only=True)
class Problem(Row):
    problem: str
    fix: str

    @property
    def advice(self) -> str:
        return f"{self.fix} Source: {self.source}."


@dataclass(frozen=True, kw_only=True)
class TrainerProblem(Span, Problem):
    mlagents: str
    sensors: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True)
class TorchProblem(Problem):
    mlagents: str
    torch: str
    unbounded: bool = False


@dataclass(frozen=True, kw_only=True)
class SensorProblem(Span, Problem):
    png: bool
    channels: int = 1
    stacks: int = 1
    depth: int = 1


@dataclass(frozen=True)
class Facts:
    """The table's rows. unity-facts.toml says what each kind means."""

    engines: dict[str, Engine]
    shims: list[Shim]
    requests: list[Request]
    editors: list[OldestEditor]
    trainers: list[TrainerProblem]
    torches: list[TorchProblem]
    sensors: list[SensorProblem]


@cache
def facts() -> Facts:
    table = tomllib.loads((BUNDLED / "unity-facts.toml").read_text("utf-8"))
    return Facts(
        engines={row["package"]: Engine(**row) for row in table["engine"]},
        shims=[Shim(**row) for row in table["shim"]],
        requests=[Request(**row) for row in table["asks"]],
        editors=[OldestEditor(**row) for row in table["editor"]],
        trainers=[TrainerProblem(**row) for row in table["trainer"]],
        torches=[TorchProblem(**row) for row in table["torch"]],
        sensors=[SensorProblem(**row) for row in table["sensor"]],
    )
