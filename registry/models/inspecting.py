"""``inspect``: describe a model or a demonstration."""

import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

from registry.errors import InputError
from registry.hooks.loading import installed
from registry.support.observer import SILENT, Observer


def inspect(
    file: str | os.PathLike[str],
    *,
    npz: str | os.PathLike[str] | None = None,
    prefab: str | os.PathLike[str] | None = None,
    observer: Observer = SILENT,
) -> dict[str, Any]:
    """Plain data whose ``kind`` is ``model`` or ``demo``.

    ``npz`` exports a demo's arrays. ``prefab`` compares a policy with the agents in that file.
    """
    path = Path(file)
    suffix = path.suffix.lower()
    if suffix == ".demo":
        if prefab is not None:
            raise InputError("--prefab is for a policy, not for a demo", file=path)
        from registry.recordings.summary import export_demo, summarize_demo

        if npz is not None:
            export_demo(path, npz)  # First, since it refuses one that is too large at once.
        return {"kind": "demo", **summarize_demo(path, observer=observer)}
    if npz is not None:
        raise InputError("--npz exports only .demo files", file=path)
    if suffix in (".prefab", ".unity"):
        hint = "Compare a policy with it: `registry inspect MODEL --prefab FILE`."
        raise InputError("not a model or a demo", file=path, hint=hint)
    if suffix != ".onnx" and any(suffix in x.formats for x in installed().backends.values()):
        raise InputError(f"{suffix} files can run code, so only a worker opens them", file=path)
    from registry.models.summary import summarize_model

    summary = summarize_model(path, None if prefab is None else Path(prefab))
    return {"kind": "model", **asdict(summary)}
