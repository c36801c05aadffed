"""Judge a model by a release's manual, and by what the ML-Agents package accepts."""

from registry.errors import UnavailableError, UnsupportedError
from registry.hooks import ModelFacts
from registry_plugins.unity.table import documentation, limits, nearest_documented

_NEWEST_KNOWN = 3
"""The last major version of ML-Agents whose model checks are known."""


def judge(package: str, version: str, agents: str, model: ModelFacts) -> dict[str, str]:
    """Return warnings by rule, or raise. ``agents`` is the version of ML-Agents."""
    listed = nearest_documented(package, version)
    if listed is None:
        raise UnavailableError(f"no list of operators is known for {package} {version}")
    documented = documentation(package)[listed]
    major, api = int(agents.partition(".")[0]), model.policy_api
    usable = documented.operators
    if api is None:
        usable -= documented.policies_only
    missing = [name for name in model.operators if name not in usable]
    faults = []
    if missing and listed == version:
        faults.append(f"its manual does not list {', '.join(missing)}")
        limited = sorted(documented.policies_only.intersection(missing))
        if limited:
            faults[0] += f" (it has {', '.join(limited)} for ML-Agents policies only)"
    faults += _other_faults(package, version, agents, model)
    if faults:
        raise UnsupportedError("; ".join(faults), detail={"undocumented": missing})
    if missing:  # A later release may well have gained them.
        raise UnavailableError(f"it is not known whether it has {', '.join(missing)}")
    warnings = {}
    opset, opsets = model.opsets.get("ai.onnx"), documented.opsets
    if opset is not None and opset not in opsets:
        span = f"opsets {opsets[0]} to {opsets[-1]}" if opsets[1:] else f"opset {opsets[0]}"
        name = package if listed == version else f"{package} {listed}"
        warnings["undocumented-opset"] = f"it has opset {opset}, and {name} documents {span}"
    if api == 2 and major > _NEWEST_KNOWN:
        warnings["undocumented-api"] = f"it is not known whether ML-Agents {agents} accepts API 2"
    return warnings


def _other_faults(package: str, version: str, agents: str, model: ModelFacts) -> list[str]:
    """List what rules a model out, whatever its operators."""
    major, api = int(agents.partition(".")[0]), model.policy_api
    faults = []
    if api is not None and api not in ((2,) if major < 2 else (2, 3)):
        faults.append(f"ML-Agents {agents} does not accept model API {api}")
    elif api == 2 and model.policy_memory > 0 and major >= 2:
        faults.append(f"ML-Agents {agents} does not accept model API 2 with memory")
    for limit in limits(package, version):
        names = getattr(model, limit.fact)
        if names:
            faults.append(limit.problem.format(" and ".join(names)))
    return faults
