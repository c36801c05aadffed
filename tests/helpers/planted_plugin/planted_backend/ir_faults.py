"""Small faults in an IR model. A place is a layer's id, which a cut copy keeps."""

import numpy as np

SWAPS = {"ReLU": "HSwish", "Gelu": "Swish", "Tanh": "SoftSign", "Sigmoid": "HSigmoid"}
FLOATS = {"f32": np.float32, "f16": np.float16}


def places(root, kind):
    """List where a kind of fault can go: ``scale``, ``codes``, ``levels`` or ``operator``."""
    layers = {layer.get("id"): layer for layer in root.iterfind("layers/layer")}
    if kind == "operator":
        return [number for number, layer in layers.items() if layer.get("type") in SWAPS]
    if kind == "levels":
        return [number for number, layer in layers.items() if layer.get("type") == "FakeQuantize"]
    found = []
    for edge in root.iterfind("edges/edge"):
        source, reader = layers[edge.get("from-layer")], layers[edge.get("to-layer")]
        if source.get("type") != "Const" or len(source.findall("output/port/dim")) < 2:
            continue
        is_float = source.find("data").get("element_type") in FLOATS
        if kind == "scale" and is_float and reader.get("type") == "Multiply":
            found.append(source.get("id"))
        is_weight = source.findall("output/port/dim")[-1].text != "1"
        if kind == "codes" and not is_float and is_weight and reader.get("type") == "Convert":
            found.append(source.get("id"))
    return found


def plant(root, weights, kind, place):
    """Change the XML tree, or the array of the weights' bytes."""
    layer = root.find(f"layers/layer[@id='{place}']")
    data = layer.find("data")
    if kind == "operator":
        layer.set("type", SWAPS[layer.get("type")])
        layer.set("version", "opset13")
        if data is not None:
            layer.remove(data)
    elif kind == "levels":
        data.set("levels", "128")
    else:
        stored = weights[int(data.get("offset")) :][: int(data.get("size"))]
        if kind == "scale":
            stored.view(FLOATS[data.get("element_type")])[:] *= 1.01
        else:
            stored &= 0xFE  # The lowest bit of each byte is lost.
