"""Find the releases that a target names, and the version of ML-Agents that goes with each."""

from collections.abc import Mapping
from functools import partial
from typing import NoReturn

from semver import Version

from registry import locked_unity_versions
from registry.errors import InputError, UnavailableError
from registry.hooks import ModelFacts, StaticRelease, StaticTarget
from registry_plugins.unity import BARRACUDA, ML_AGENTS_OPTION, SENTIS
from registry_plugins.unity.judging import judge
from registry_plugins.unity.specifiers import matching, picked
from registry_plugins.unity.table import documentation, nearest_documented

_ML_AGENTS = "com.unity.ml-agents"
_UNKNOWN = "unknown"


def find_releases(package: str, target: StaticTarget) -> list[StaticRelease]:
    known = list(documentation(package))
    projects = filter(None, map(locked_unity_versions, target.folders))
    lock, locked = next(projects, (None, {}))
    if target.versions:
        versions = picked(matching(target.versions, known), target.pick)
        if not versions:
            raise InputError(
                f"no documented release of {package} matches {target.versions}",
                hint=f"They run from {known[0]} to {known[-1]}.",
            )
    elif lock is None:
        versions = known[-1:]
    elif package in locked:
        versions = [locked[package]]
    else:
        others = ", ".join(f"{name} {locked[name]}" for name in locked if name != _ML_AGENTS)
        instead = f" (it has {others})" if others else ""
        cause = f"{lock} gives no version of {package}{instead}; name one, as in =={known[-1]}"
        return [StaticRelease(version=_UNKNOWN, judge=partial(_unavailable, cause))]
    agents = _given_agents(target, locked if package in locked else {})
    releases = []
    for version in versions:
        judge_model = partial(judge, package, version, agents or _usual_agents(package, version))
        listed, caveat = nearest_documented(package, version), ""
        if listed not in (version, None):
            caveat = f"{package} {version} is judged by the nearest older list, that of {listed}"
        releases.append(StaticRelease(version=version, judge=judge_model, caveat=caveat))
    return releases


def _given_agents(target: StaticTarget, locked: Mapping[str, str]) -> str | None:
    given = str(target.options[ML_AGENTS_OPTION]).lower()
    if given == "auto":
        return locked.get(_ML_AGENTS)
    major = given.partition(".")[0]
    if not (major.isascii() and major.isdecimal() and len(major) < 5):
        raise InputError(f"option {ML_AGENTS_OPTION} is {given!r}, not a version such as 2.0.1")
    return given


def _usual_agents(package: str, version: str) -> str:
    """Return the series of ML-Agents that shipped with that release."""
    if package == BARRACUDA:
        return "1.x" if Version.parse(version) < "1.4.0-0" else "2.x"
    return "3.x" if package == SENTIS else "4.x"


def _unavailable(cause: str, _: ModelFacts) -> NoReturn:
    raise UnavailableError(cause)
