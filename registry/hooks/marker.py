"""The decorator that marks a plugin's hooks."""

try:
    from pluggy import HookimplMarker

    hookimpl = HookimplMarker("registry")
except ModuleNotFoundError:
    # A worker has no pluggy, but imports a plugin's __init__ when it imports the adapter.
    def hookimpl(function=None, **_):  # type: ignore[misc,no-untyped-def]
        return function or hookimpl
