"""Generate samples for a graph in ONNX's text form, with onnxruntime to accept or refuse them."""

from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime

from registry.formats.onnx.file import OnnxFile
from registry.formats.onnx.reading import describe_model

HEADER = '<ir_version: 10, opset_import: ["": {}, "ai.onnx.ml": 3, "com.microsoft": 1, "my": 1]>'


def parse(text, opset=18, **weights):
    """Parse a graph. Each keyword gives the shape of a random weight."""
    proto = onnx.parser.parse_model(HEADER.format(opset) + text)
    random = np.random.default_rng(0)
    for name, shape in weights.items():
        values = random.standard_normal(shape, np.float32)
        proto.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    return proto


class Samples:
    """A model's generated samples, and the runs that it took to find them."""

    def __init__(self, proto, *, count=4, seed=0, accepts=None, **sizes):
        self.refusals = 0
        self._proto = proto
        self._session = None
        file = OnnxFile(describe_model(proto, Path("model.onnx")), proto)
        accepts = accepts or self._accepts
        generated = list(file.generate_inputs(count=count, seed=seed, sizes=sizes, accepts=accepts))
        self.ordinary = [sample.inputs for sample in generated if not sample.unusual]
        self.unusual = {sample.unusual: sample.inputs for sample in generated if sample.unusual}
        self.phrases = [sample.unusual for sample in generated if sample.unusual]

    def shapes(self, name):
        return [sample[name].shape for sample in self.ordinary]

    def values(self, name):
        """Join an input's values from all ordinary samples."""
        return np.concatenate([sample[name].ravel() for sample in self.ordinary])

    def run(self, inputs):
        if self._session is None:
            options = onnxruntime.SessionOptions()
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
            options.log_severity_level = 4
            self._session = onnxruntime.InferenceSession(self._proto.SerializeToString(), options)
        return self._session.run(None, inputs)

    def _accepts(self, inputs):
        try:
            self.run(inputs)
        except Exception:
            assert self._session is not None, "onnxruntime cannot load the graph"
            self.refusals += 1
            return False
        return True
