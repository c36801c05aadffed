"""The installed onnxruntime or OpenVINO, with a small fault planted in whatever it loads."""

from registry.hooks import BackendPlugin, Option, hookimpl


@hookimpl
def registry_backends():
    plugin = BackendPlugin(
        name="planted",
        distribution="onnxruntime",
        adapter="planted_backend.adapter:Planted",
        options={"fault": Option(default="", help="KIND:PLACE")},
        environment={"ORT_DISABLE_TELEMETRY": "1"},
    )
    for_ir = BackendPlugin(
        name="planted-ir",
        distribution="openvino",
        adapter="planted_backend.ir_adapter:PlantedIr",
        options=plugin.options,
        formats=(".xml",),
        environment={"CI": "true", "OPENVINO_TELEMETRY_OPTOUT": "1"},
    )
    return [plugin, for_ir]
