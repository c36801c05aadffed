"""The host half. It describes tract, and never imports it."""

from registry.hooks import BackendPlugin, hookimpl


@hookimpl
def registry_backends() -> list[BackendPlugin]:
    plugin = BackendPlugin(
        name="tract",
        summary="Sonos's tract",
        distribution="tract",
        adapter="registry_tract.adapter:Tract",
        environment={"RUST_BACKTRACE": "0"},
    )
    return [plugin]
