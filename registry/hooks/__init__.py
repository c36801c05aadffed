"""What a plugin can add. Hooks only register things; behaviour lives in what they return."""

from registry.hooks.backends import (
    BackendPlugin,
    ModelFacts,
    Option,
    StaticBackend,
    StaticRelease,
    StaticTarget,
)
from registry.hooks.suites import Case, ExpectedFailure, Suite

__all__ = [
    "BackendPlugin",
    "Case",
    "ExpectedFailure",
    "ModelFacts",
    "Option",
    "StaticBackend",
    "StaticRelease",
    "StaticTarget",
    "Suite",
    "hookimpl",
]

try:
    import pluggy as _pluggy

    hookimpl = _pluggy.HookimplMarker("registry")
except ModuleNotFoundError:
    # A worker has no pluggy, yet passes through a plugin's __init__ on the way to its adapter.
    def hookimpl(function=None, **_):  # type: ignore[misc,no-untyped-def]
        return function or hookimpl
