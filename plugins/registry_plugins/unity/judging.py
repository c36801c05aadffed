"""Judge a model by a release's manual, and by what the ML-Agents package accepts."""

from registry.errors import UnavailableError, UnsupportedError
from registry.hooks import ModelFacts
from registry.packages.unity.inference import BARRACUDA
from registry_plugins.unity.table import documentation

_NEWEST_READ = 3
"""The last major version of ML-Agents whose model checks are known."""


def judge(package: str, version: str, agents: str, model: ModelFacts) -> dict[str, str]:
    """Warnings by rule. ``agents`` is the version of ML-Agents."""
    documented = documentation(package).get(version)
    if documented is None:
        raise UnavailableError(f"no list of operators is known for {package} {version}")
    major, api = int(agents.partition(".")[0]), model.policy_api
    usable = (
        documented.operators - documented.policies_only if api is None else documented.operators
    )
    missing = [name for name in model.operators if name not in usable]
    faults = [f"its manual does not list {', '.join(missing)}"] if missing else []
    if limited := sorted(documented.policies_only.intersection(missing)):
        faults[0] += f" (it has {', '.join(limited)} for ML-Agents policies only)"
    if api is not None and api not in ((2,) if major < 2 else (2, 3)):
        faults.append(f"ML-Agents {agents} does not accept model API {api}")
    elif api == 2 and model.policy_memory > 0 and major >= 2:
        faults.append(f"ML-Agents {agents} does not accept model API 2 with memory")
    if model.policy_old_layout and package != BARRACUDA:
        faults.append(
            f"{' and '.join(model.policy_old_layout)} must be in Barracuda's storage order, so its "
            "actions would be wrong; export it again with mlagents 1.0 or later"
        )
    if faults:
        raise UnsupportedError("; ".join(faults), detail={"undocumented": missing})
    warnings = {}
    opset, opsets = model.opsets.get("ai.onnx"), documented.opsets
    if opset is not None and opset not in opsets:
        span = f"opsets {opsets[0]} to {opsets[-1]}" if opsets[1:] else f"opset {opsets[0]}"
        warnings["undocumented-opset"] = f"it has opset {opset}, and {package} documents {span}"
    if api == 2 and major > _NEWEST_READ:
        warnings["undocumented-api"] = f"it is not known whether ML-Agents {agents} accepts API 2"
    return warnings
