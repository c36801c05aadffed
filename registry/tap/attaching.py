"""Hand a backend's module, which the program has just imported, to its plugin's recorder."""

from __future__ import annotations

import json
from importlib import import_module, metadata
from pathlib import Path

from .spool import Spool
from .tap import Tap


def attach(folder: str, name: str, module: object) -> None:
    """``watch/NAME`` in the folder says which recorder that is, and what the limits are."""
    plan = json.loads(Path(folder, "watch", name).read_bytes())
    spool = Spool(Path(folder, "spool"), plan["most_bytes"], plan["project"])
    spool.remark(spool.folder, "imported", name)
    for backend, distribution in plan["distributions"]:
        try:
            version = metadata.version(distribution)
        except metadata.PackageNotFoundError:
            continue
        tap = Tap(spool, backend, version)
        with tap.quietly():
            recorder = import_module(f"{__package__}.{plan['file']}")
            getattr(recorder, plan["function"])(module, tap)
        return
    spool.remark(spool.folder, "problem", f"{name} is not from an installed release")
