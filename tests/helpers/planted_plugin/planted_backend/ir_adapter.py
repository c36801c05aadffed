from xml.etree import ElementTree

import numpy as np
import openvino

from planted_backend.ir_faults import plant
from registry.runtime import Backend


class PlantedIr(Backend):
    def __init__(self, fault):
        self.kind, _, self.place = fault.partition(":")

    def load(self, model):
        root = ElementTree.parse(model.path).getroot()
        weights = np.fromfile(model.path.with_suffix(".bin"), np.uint8)
        if self.kind:
            plant(root, weights, self.kind, self.place)
        core = openvino.Core()
        graph = core.read_model(ElementTree.tostring(root), weights.tobytes())
        return model, core.compile_model(graph, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})

    def run(self, loaded, inputs):
        model, compiled = loaded
        outputs = compiled([inputs[spec.name] for spec in model.inputs])
        return {spec.name: outputs[number] for number, spec in enumerate(model.outputs)}
