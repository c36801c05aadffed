import numpy as np
import onnx
import openvino as ov
from openvino import properties
from openvino.preprocess import PrePostProcessor

NET = """
<ir_version: 8, opset_import: ["" : 13]>
net (float[batch, 3] x) => (float[batch, 2] y) <float[3, 2] w = {0.1, 0.2, -0.3, 0.4, 0.5, -0.6}>
{ h = MatMul(x, w)  y = Relu(h) }
"""
onnx.save(onnx.parser.parse_model(NET), "net.onnx")


def x(fill, dtype="f"):
    return np.full((2, 3), fill, dtype)


core = ov.Core()
compiled = core.compile_model("net.onnx", "CPU")
compiled(x(1, "d"))
compiled({"x": x(2)})
compiled.infer_new_request([x(3)])
request = compiled.create_infer_request()
request.infer({compiled.input(0): ov.Tensor(x(4))})
request.set_input_tensor(ov.Tensor(x(5)))
request.infer()
request.start_async({0: x(6)})
request.wait()
queue = ov.AsyncInferQueue(compiled, 1)
queue.start_async(x(7))
queue.wait_all()

tuned = ov.Core()
tuned.set_property("CPU", {properties.hint.inference_precision: ov.Type.f32})
model = tuned.read_model("net.onnx")
model.reshape([2, 3])
config = {
    properties.hint.performance_mode: properties.hint.PerformanceMode.THROUGHPUT,
    "INFERENCE_NUM_THREADS": 1,
}
tuned.compile_model(model, "CPU", config)(x(1))

steps = PrePostProcessor(core.read_model("net.onnx"))
steps.input().tensor().set_element_type(ov.Type.u8)
steps.input().preprocess().convert_element_type(ov.Type.f32).scale(255.0)
core.compile_model(steps.build(), "CPU")(x(200, "u1"))

ov.save_model(core.read_model("net.onnx"), "net.xml")
print(ov.compile_model("net.xml")(x(1))[0])
