"""Which releases a target means, and which ML-Agents goes with them."""

from collections.abc import Mapping
from functools import partial
from typing import NoReturn

from registry.errors import InputError, UnavailableError
from registry.hooks import ModelFacts, StaticRelease, StaticTarget
from registry.packages.unity.inference import BARRACUDA, ML_AGENTS, SENTIS, locked_versions
from registry.packages.unity.plugin import LOCK, MANIFEST
from registry.packages.unity.project import find_project
from registry.packages.unity.versions import rank
from registry_plugins.unity import ML_AGENTS_OPTION
from registry_plugins.unity.judging import judge
from registry_plugins.unity.specifiers import matching, picked
from registry_plugins.unity.table import documentation

_UNKNOWN = "unknown"


def find_releases(package: str, target: StaticTarget) -> list[StaticRelease]:
    known = list(documentation(package))
    project = next(filter(None, map(find_project, target.folders)), None)
    locked = locked_versions(project) if project else {}
    if target.versions:
        versions = picked(matching(target.versions, known), target.pick)
        if not versions:
            raise InputError(
                f"no documented release of {package} matches {target.versions}",
                hint=f"They run from {known[0]} to {known[-1]}.",
            )
    elif project is None:
        versions = known[-1:]
    elif package in locked:
        versions = [locked[package]]
    else:
        lock = (project / MANIFEST).with_name(LOCK)
        others = ", ".join(f"{x} {version}" for x, version in locked.items() if x != ML_AGENTS)
        instead = f" (it has {others})" if others else ""
        cause = f"{lock} gives no version of {package}{instead}; name one, as in =={known[-1]}"
        return [StaticRelease(version=_UNKNOWN, judge=partial(_unavailable, cause))]
    agents = _given_agents(target, locked if package in locked else {})
    return [
        StaticRelease(
            version=x, judge=partial(judge, package, x, agents or _usual_agents(package, x))
        )
        for x in versions
    ]


def _given_agents(target: StaticTarget, locked: Mapping[str, str]) -> str | None:
    given = str(target.options[ML_AGENTS_OPTION]).lower()
    if given == "auto":
        return locked.get(ML_AGENTS)
    major = given.partition(".")[0]
    if not (major.isascii() and major.isdecimal() and len(major) < 5):
        raise InputError(f"option {ML_AGENTS_OPTION} is {given!r}, not a version such as 2.0.1")
    return given


def _usual_agents(package: str, version: str) -> str:
    """The series of ML-Agents that shipped with that release."""
    if package == BARRACUDA:
        return "1.x" if rank(version) < rank("1.4.0-0") else "2.x"
    return "3.x" if package == SENTIS else "4.x"


def _unavailable(cause: str, _: ModelFacts) -> NoReturn:
    raise UnavailableError(cause)
