"""Models as onnxruntime's optimisers and quantisers save them."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper, parser
from onnxruntime import quantization

from registry_plugins.reference.evaluator import Evaluator
from tests.helpers.kernels import assert_close, open_session

HEADER = '<ir_version: 8, opset_import: ["": 14]>'
IMAGES = """g (float[2, 3, 12, 12] x) => (float[2, 4] y) {
    a = Conv<pads = [1, 1, 1, 1]>(x, w_8_3_3_3, b_8)
    b = Relu(a)
    c = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(b)
    d = Conv<group = 8, pads = [1, 1, 1, 1]>(c, w_8_1_3_3)
    e = LeakyRelu(d)
    f = Add(c, e)
    g = Sigmoid(f)
    h = Mul(f, g)
    i = Concat<axis = 1>(h, c)
    j = AveragePool<kernel_shape = [3, 3]>(i)
    k = GlobalAveragePool(j)
    l = Flatten(k)
    m = Gemm<transB = 1>(l, w_4_16, b_4)
    y = Tanh(m)
}"""
TOKENS = """g (float[2, 5, 16] x) => (float[2, 5, 5] y)
    <float one = {1}, float two = {2}, float half = {0.5}, float root = {1.4142135},
     float tiny = {1e-5}> {
    a = MatMul(x, w_16_32)
    b = Add(a, b_32)
    c = Div(b, root)
    d = Erf(c)
    e = Add(d, one)
    f = Mul(b, e)
    g = Mul(f, half)
    h = MatMul(g, w_32_16)
    i = Add(h, b_16)
    j = Add(i, x)
    mean = ReduceMean<axes = [-1]>(j)
    centred = Sub(j, mean)
    squares = Pow(centred, two)
    variance = ReduceMean<axes = [-1]>(squares)
    padded = Add(variance, tiny)
    deviation = Sqrt(padded)
    k = Div(centred, deviation)
    l = Mul(k, gamma_16)
    m = Add(l, beta_16)
    n = Transpose<perm = [0, 2, 1]>(x)
    o = MatMul(m, n)
    y = Mul(o, half)
}"""


def save(text, path):
    """Save a graph, with random weights of the shapes that their names end in."""
    model, random = parser.parse_model(HEADER + text), np.random.default_rng(0)
    for node in model.graph.node:
        for name in node.input:
            if "_" in name:
                weights = random.normal(0, 0.3, list(map(int, name.split("_")[1:])))
                model.graph.initializer.append(numpy_helper.from_array(np.float32(weights), name))
    onnx.save(model, path)
    shape = [dimension.dim_value for dimension in model.graph.input[0].type.tensor_type.shape.dim]
    return {"x": random.standard_normal(shape, np.float32)}


def optimise(path, feed):
    open_session(path.read_bytes(), "ORT_ENABLE_EXTENDED", path)


def optimise_transformer(path, feed):
    from onnxruntime.transformers.optimizer import FusionOptions, optimize_model

    options = FusionOptions("bert")
    options.enable_shape_inference = False  # That needs sympy.
    optimize_model(str(path), "bert", 0, 0, options, opt_level=0).save_model_to_file(str(path))


def halve(path, feed):
    from onnxruntime.transformers.float16 import convert_float_to_float16

    onnx.save(convert_float_to_float16(onnx.load(path), keep_io_types=True), path)


def quantise_dynamically(path, feed):
    quantization.quantize_dynamic(path, path, per_channel=True, reduce_range=True)


def quantise(path, feed, form="QDQ"):
    class Reader(quantization.CalibrationDataReader):
        def get_next(self):
            return next(feeds, None)

    feeds, unsigned = iter([feed]), quantization.QuantType.QUInt8
    options = {"per_channel": True, "reduce_range": True, "activation_type": unsigned}
    quantization.quantize_static(path, path, Reader(), quantization.QuantFormat[form], **options)


def quantise_to_operators(path, feed):
    quantise(path, feed, "QOperator")


def quantise_to_four_bits(path, feed):
    from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer

    quantiser = MatMulBnb4Quantizer(onnx.load(path), MatMulBnb4Quantizer.NF4, 16)
    quantiser.process()
    onnx.save(quantiser.model.model, path)


def move_weights_out(path, feed):
    onnx.save(onnx.load(path), path, save_as_external_data=True, size_threshold=0)


@pytest.mark.parametrize(
    ("text", "tools", "operators"),
    [
        (IMAGES, [optimise, move_weights_out], "FusedConv FusedGemm QuickGelu"),
        (IMAGES, [quantise, move_weights_out], "QuantizeLinear DequantizeLinear"),
        (IMAGES, [quantise, optimise], "QLinearConv QGemm QLinearAdd QLinearConcat"),
        (IMAGES, [quantise_to_operators], "QLinearMul QLinearAveragePool QLinearSigmoid"),
        (TOKENS, [optimise], "Gelu FusedMatMul SkipLayerNormalization"),
        (TOKENS, [optimise_transformer], "BiasGelu SkipLayerNormalization"),
        (TOKENS, [optimise_transformer, halve, move_weights_out], "Cast BiasGelu"),
        (TOKENS, [quantise_dynamically], "DynamicQuantizeLinear MatMulInteger"),
        (TOKENS, [quantise_dynamically, optimise], "DynamicQuantizeMatMul"),
        (TOKENS, [quantise_to_operators], "QLinearMatMul"),
        (TOKENS, [quantise_to_four_bits], "MatMulBnb4"),
    ],
    ids=lambda value: "+".join(tool.__name__ for tool in value) if type(value) is list else "",
)
def test_it_agrees_with_onnxruntime(tmp_path, text, tools, operators):
    path = tmp_path / "m.onnx"
    feed = save(text, path)
    for tool in tools:
        tool(path, feed)
    evaluator = Evaluator(path)
    assert {node.op_type for node in evaluator.proto.graph.node} >= set(operators.split())
    expected = open_session(path).run(None, feed)
    for _ in range(2):  # The second run takes the weights from the cache.
        assert_close(list(evaluator.run(feed).values()), expected, 3e-3 if halve in tools else 1e-5)
