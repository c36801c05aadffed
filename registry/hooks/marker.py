"""The decorator that marks a plugin's hooks."""

try:
    from pluggy import HookimplMarker

    hookimpl = HookimplMarker("registry")
except ModuleNotFoundError:
    # A worker has no pluggy, yet passes through a plugin's __init__ on the way to its adapter.
    def hookimpl(function=None, **_):  # type: ignore[misc,no-untyped-def]
        return function or hookimpl
