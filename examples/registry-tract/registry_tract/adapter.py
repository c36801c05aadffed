"""The worker half. It runs in an environment that holds one release of tract, 0.23 or later."""

import re
from functools import cache, partial

import numpy as np
import tract

from registry.errors import UnsupportedError
from registry.runtime import Backend

# tract reads the Like operators as their fixed-shape twins, so no valid use of them loads.
LACKING = re.compile(r"Unimplemented\((\w+)\)|\((Random\w+Like)\): expected attribute 'shape'")


class Tract(Backend):
    def load(self, model):
        # Some of tract's operators need every size, so each set of shapes is compiled apart.
        return model, cache(partial(compile_for, model))

    def run(self, loaded, inputs):
        model, compiled = loaded
        arrays = [inputs[spec.name] for spec in model.inputs]
        outputs = compiled(*(array.shape for array in arrays)).run(arrays)
        return {spec.name: y.to_numpy() for spec, y in zip(model.outputs, outputs, strict=True)}


def compile_for(model, *shapes):
    try:
        graph = tract.onnx().load(model.path)
        for index, (spec, shape) in enumerate(zip(model.inputs, shapes, strict=True)):
            dtype = np.dtype(spec.dtype)
            name = "bool" if dtype.kind == "b" else f"{dtype.kind}{8 * dtype.itemsize}"
            graph.set_input_fact(index, ",".join([*map(str, shape), name]))
        for index in range(graph.output_count()):
            graph.set_output_fact(index, None)
        return graph.into_model().into_runnable()
    except tract.TractError as error:
        if found := LACKING.search(str(error)):
            raise UnsupportedError(f"tract has no operator {found[1] or found[2]}") from error
        raise
