"""What a plugin can add. Hooks only register things; behaviour lives in what they return."""

import pluggy

from registry.hooks.backends import BackendPlugin, Option
from registry.hooks.suites import Case, Suite

__all__ = ["BackendPlugin", "Case", "Option", "Suite", "hookimpl"]

hookimpl = pluggy.HookimplMarker("registry")
