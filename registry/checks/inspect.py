"""``inspect``: describe a model or a demonstration."""

import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

from registry.errors import InputError
from registry.formats.known import format_of
from registry.formats.onnx.format import ONNX
from registry.project.project import Project
from registry.project.settings import Settings
from registry.support.observer import SILENT, Observer
from registry.support.scratch import scratch_folder

_SECONDS = 60


def inspect(
    file: str | os.PathLike[str],
    *,
    npz: str | os.PathLike[str] | None = None,
    prefab: str | os.PathLike[str] | None = None,
    observer: Observer = SILENT,
) -> dict[str, Any]:
    """Return plain data whose ``kind`` is ``model`` or ``demo``.

    ``npz`` exports a demo's arrays. ``prefab`` compares a policy with the agents in that file.
    """
    path = Path(file)
    suffix = path.suffix.lower()
    if suffix == ".demo":
        if prefab is not None:
            raise InputError("--prefab is for a policy, not for a demo", file=path)
        from registry.mlagents.recordings.summary import export_demo, summarize_demo

        if npz is not None:
            export_demo(path, npz)  # First, since it refuses one that is too large at once.
        return {"kind": "demo", **summarize_demo(path, observer=observer)}
    if npz is not None:
        raise InputError("--npz exports only .demo files", file=path)
    if suffix in (".prefab", ".unity"):
        hint = "Compare a policy with it: `registry inspect MODEL --prefab FILE`."
        raise InputError("not a model or a demo", file=path, hint=hint)
    if format_of(path) is not ONNX:
        if prefab is not None:
            raise InputError("--prefab is for a policy, which is an ONNX file", file=path)
        summary = format_of(path).read(path).summary(path)
        return {"kind": "model", **asdict(summary), "policy": None, "findings": []}
    return {"kind": "model", **_inspect_model(path, prefab)}


def _inspect_model(path: Path, prefab: str | os.PathLike[str] | None) -> dict[str, Any]:
    """Join the summary of the ONNX file with that of the policy, if it is one."""
    from registry.execution.run import open_executor
    from registry.formats.onnx.file import read_onnx
    from registry.mlagents.prefabs.fitting import prefab_findings
    from registry.mlagents.review import review_model
    from registry.oracles.oracle import Oracles

    file = read_onnx(path)
    with (
        open_executor(Project(path.parent), Settings(timeout=_SECONDS)) as executor,
        Oracles(executor) as oracles,
        scratch_folder() as scratch,
    ):
        review = review_model(file, str(path), oracles.references(".onnx"), scratch)
    findings = review.findings
    if prefab is not None:
        findings += prefab_findings(review.contract, path, Path(prefab))
    return asdict(file.summary(path)) | {
        "policy": asdict(review.contract) if review.contract else None,
        "findings": [asdict(finding) for finding in findings],
    }
