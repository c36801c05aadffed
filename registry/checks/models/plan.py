"""What preparing a model taught us. It is cached, so stored results need no onnx and no oracle."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from registry.checks.models.oracles import Oracle
from registry.checks.models.request import ModelCheck
from registry.environments.machine import machine_identity
from registry.errors import InputError
from registry.hooks.backends import ModelFacts
from registry.models.contract import Contract
from registry.runtime.model import Model
from registry.support.digests import code_digest, digest, file_digest, library_versions
from registry.support.findings import Finding
from registry.support.home import cache_folder
from registry.support.sealed import read_sealed, write_sealed

_CODE = ("registry.checks.models", "registry.models", "registry.recordings", "registry.runtime")


@dataclass(frozen=True, kw_only=True)
class Plan:
    side_files: Mapping[str, str]
    """Digests, by path from the model's folder."""
    oracle: str
    oracle_target: str
    """The release that stood in for the reference, if one did."""
    evidence: str
    """A digest of the samples and their expected outputs."""
    inputs: str
    operators: tuple[str, ...]
    random_operators: tuple[str, ...]
    spread: float | None
    """How far the oracle differs from itself with optimisation on and off."""
    problem: str
    """Why there is no oracle."""
    findings: tuple[Finding, ...]
    facts: ModelFacts | None
    contract: Contract | None
    """With these two, static backends and prefabs are judged afresh, so they need no key."""


def request_digest(check: ModelCheck) -> str:
    """The files, the options and our code, as they are now; the same on every machine."""
    files = [[check.path], check.inputs, check.expected, [check.demo]]
    contents = [[file_digest(Path(file)) for file in group if file] for group in files]
    options = check.baseline, check.rtol, check.atol, check.samples, check.seed, check.deterministic
    return digest(contents, check.format, options, dict(check.shape), [*map(code_digest, _CODE)])


def side_digests(model: Model) -> dict[str, str]:
    """By path from the model's folder."""
    return {str(x.relative_to(model.path.parent)): file_digest(x) for x in model.side_files}


def model_content(request: str, side_files: Mapping[str, str]) -> str:
    """The request's digest, with those of the model's side files by path from its folder."""
    return digest(request, {Path(name).as_posix(): x for name, x in side_files.items()})


def plan_file(
    check: ModelCheck, request: str, order: Sequence[Oracle] | None, timeout: float
) -> Path | None:
    """Where the plan is kept; None if an oracle's environment can change unseen."""
    oracles = []
    for oracle in order or ():
        environment = oracle.candidate.environment
        if environment and environment.key is None:
            return None
        oracles.append((str(oracle), oracle.candidate.code, environment and environment.key))
    names = [check.subject, *(Path(file).name for file in (*check.inputs, *check.expected))]
    names.append(str(check.demo or ""))
    key = digest(
        request, names, order is None, oracles, library_versions(), machine_identity(), timeout
    )
    return cache_folder("models") / key


def read_plan(path: Path | None, check: ModelCheck) -> Plan | None:
    if path is None or (data := read_sealed(path)) is None:
        return None
    try:
        folder = Path(check.path).parent
        if any(file_digest(folder / name) != x for name, x in data["side_files"].items()):
            return None
    except InputError:
        return None
    data["findings"] = [Finding(**finding) for finding in data["findings"]]
    for name, kind in {"facts": ModelFacts, "contract": Contract}.items():
        data[name] = data[name] and kind(**data[name])
    data |= {name: tuple(x) for name, x in data.items() if isinstance(x, list)}
    return Plan(**data)


def write_plan(path: Path | None, plan: Plan) -> None:
    if path is not None and not plan.problem:
        write_sealed(path, asdict(plan))
