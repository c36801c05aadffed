import numpy as np
import onnx
import onnxruntime

from planted_backend.faults import plant
from registry.runtime import Backend


class Planted(Backend):
    def __init__(self, fault):
        self.kind, _, self.place = fault.partition(":")

    def load(self, model):
        proto = onnx.load(model.path)
        plant(proto.graph, self.kind, self.place)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        return onnxruntime.InferenceSession(proto.SerializeToString(), options)

    def run(self, loaded, inputs):
        names = [output.name for output in loaded.get_outputs()]
        outputs = dict(zip(names, loaded.run(names, dict(inputs)), strict=True))
        if self.kind == "element":
            name, _, share = self.place.rpartition("@")
            spoil(outputs[name], float(share))
        return outputs


def spoil(output, share):
    """Move one element by a fifth of the output's typical size."""
    if isinstance(output, list) and output:
        row = output[int(share * len(output))]
        row[next(iter(row))] += 0.05
    elif np.size(output):
        typical = np.sqrt(np.mean(np.square(output, dtype=np.float64)))
        output.flat[int(share * output.size)] += typical / 5
