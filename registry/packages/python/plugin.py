"""Registers Python's ecosystem. Every command loads this module, so the work is imported late."""

from registry.hooks import hookimpl
from registry.hooks.ecosystems import Ecosystem, Resolution, ResolveRequest

MANIFESTS = ("registry.toml", "manifests/registry.toml")


@hookimpl
def registry_ecosystems() -> list[Ecosystem]:
    return [Ecosystem(name="python", manifests=MANIFESTS, resolve=_resolve)]


def _resolve(request: ResolveRequest) -> Resolution:
    from registry.packages.python.resolver import resolve_manifest

    return resolve_manifest(request)
