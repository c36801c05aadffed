"""Registers Python's ecosystem. Every command loads this module, so the work is imported late."""

import re

from registry.hooks import hookimpl
from registry.hooks.ecosystems import Ecosystem, deferred
from registry.project import MANIFESTS


@hookimpl
def registry_ecosystems() -> list[Ecosystem]:
    python = Ecosystem(
        name="python",
        manifests=MANIFESTS,
        resolve=deferred("registry.packages.python.resolver:resolve_manifest"),
        lock="registry.lock",
        is_lock=lambda text: bool(re.search(r"(?m)^[ \t]*version *= *\d", text)),
        read_lock=deferred("registry.packages.python.graphs:read_graphs"),
        canonical_name=lambda name: re.sub(r"[-_.]+", "-", name).lower(),
        audited=("registry.toml", "registry.lock"),
        audit=deferred("registry.packages.python.audit:audit"),
        rules={"invalid-manifest": "registry.toml is not valid TOML, or breaks its schema"},
    )
    return [python]
