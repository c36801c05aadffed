"""Save IR models: of many layers, with a state, and quantised. OpenVINO's Python runs this."""

import sys
from pathlib import Path

import numpy as np
import openvino
from openvino import opset6, opset8
from openvino import opset14 as op

RANDOM = np.random.default_rng(0)


def parameter(name, shape):
    node = op.parameter(shape, np.float32, name=name)
    node.output(0).get_tensor().set_names({name})
    return node


def weights(*shape):
    return op.constant(RANDOM.standard_normal(shape).astype(np.float32))


def layers():
    image, keys = parameter("image", [-1, 4, 7, 9]), parameter("keys", [-1, 4, 7, 9])
    is_bright, is_kept = op.greater(image, np.float32(0)), op.greater(keys, np.float32(0))
    one, window = np.int64([1]), ([1, 1], [1, 0], [0, 1], [1, 1])
    convolved = op.relu(op.convolution(image, weights(8, 4, 3, 3), *window))
    attended = op.scaled_dot_product_attention(image, keys, keys, causal=True)
    normalised = op.mvn(attended, np.int64([-1]), True, 1e-5, "inside_sqrt")
    rank = op.squeeze(op.shape_of(op.shape_of(image)), np.int64([0]))
    nodes = [
        op.reduce_mean(image, op.range(np.int64(2), rank, np.int64(1), "i64")),
        op.adaptive_avg_pool(convolved, np.int64([1, 1])),
        op.gelu(op.matmul(normalised, weights(40, 9), False, True), "tanh"),
        op.group_convolution(image, weights(2, 3, 2, 3, 3), *window),
        opset8.max_pool(image, [2, 2], [1, 1], [0, 0], [0, 0], [3, 2], "ceil").output(0),
        op.reduce_logical_or(op.bitwise_and(is_bright, op.bitwise_not(is_kept)), one),
        op.hard_sigmoid(image, np.float32(0.3), np.float32(0.4)),
        op.hsigmoid(op.squared_difference(image, keys)),
        op.normalize_l2(op.prelu(image, weights(4)), one, 1e-6, "max"),
        op.group_normalization(image, weights(4), weights(4), 2, 1e-5),
        op.strided_slice(
            image, [0, -1, 1], [0, 0, -1], [1, 1, 2], [1, 0, 0], [1, 0, 0], [0, 0, 0], [0, 1, 0]
        ),
    ]
    return openvino.Model([op.result(node) for node in nodes], [image, keys])


def stateful():
    step = parameter("step", [1, 4])
    total = op.add(opset6.read_value(weights(1, 4), "total"), step)
    return openvino.Model([op.result(total)], [opset6.assign(total, "total")], [step])


def quantise(node, low, high):
    limits = [np.float32(low), np.float32(high)]
    return op.fake_quantize(node, *limits, *limits, 256)


def signed_weights(*shape):
    """Use all 8 bits, so that sums saturate on a processor without VNNI."""
    codes = (RANDOM.standard_normal(shape) * 45).clip(-127, 127).astype(np.int8)
    scales = RANDOM.uniform(1, 2, [shape[0]] + [1] * (len(shape) - 1)) / 500
    return op.multiply(op.convert(op.constant(codes), np.float32), scales.astype(np.float32))


def packed_weights(rows, columns, kind):
    codes = openvino.Tensor(kind, [rows, columns // 32, 32])
    codes.data[:] = RANDOM.integers(0, 256, codes.data.shape).astype(codes.data.dtype)
    scales = RANDOM.uniform(0.01, 0.02, (rows, columns // 32, 1)).astype(np.float16)
    blocks = op.multiply(op.convert(op.constant(codes), np.float16), scales)
    return op.convert(op.reshape(blocks, [rows, columns], False), np.float32)


def quantised():
    """Lay out quantisers and compressed weights as NNCF does."""
    image, window = parameter("image", [-1, 8, 6, 6]), ([1, 1], [1, 1], [1, 1], [1, 1])
    node = op.convolution(quantise(image, -4, 127 / 32), signed_weights(16, 8, 3, 3), *window)
    node = op.reshape(quantise(op.relu(node), 0, 4), [0, -1], True)
    node = op.matmul(node, signed_weights(64, 576), False, True)
    for kind in (openvino.Type.i4, openvino.Type.nf4):
        node = op.matmul(node, packed_weights(64, 64, kind), False, True)
    return openvino.Model([op.result(node)], [image])


for make in (layers, stateful, quantised):
    openvino.save_model(make(), Path(sys.argv[1], f"{make.__name__}.xml"))
