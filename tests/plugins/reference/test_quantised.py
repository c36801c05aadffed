"""Quantisers and the operators on codes, against onnxruntime."""

import numpy as np
from onnx import TensorProto, helper

from registry_plugins.reference import cache
from tests.helpers.kernels import Single, assert_close, codes, crossed, floats, integers, positives


def small(dtype, *shape):
    """Make weights of seven bits. Without VNNI, onnxruntime saturates on sums of larger ones."""
    return integers(0, 64, *shape, dtype=dtype)


@crossed(
    dtype=["u1", "i1", "u2", "i2"],
    layout=[((), {}), ((1,), {}), ((3,), {}), ((7,), {"axis": -1}), ((2, 3, 2), {"axis": 2})],
    has_zero=[False, True],
    floating=["f4", "f2"],
)
def test_quantise_and_dequantise(dtype, layout, has_zero, floating):
    shape, how = layout
    how = how | {"block_size": 4 if len(shape) == 3 else None}
    scale = positives(*shape, dtype=floating) / np.dtype(floating).type(64)
    zero = codes(dtype, *shape) if has_zero else None
    Single("QuantizeLinear", floats(2, 3, 7, dtype=floating), scale, zero, **how).agrees()
    Single("DequantizeLinear", codes(dtype, 2, 3, 7), scale, zero, **how).agrees()


@crossed(version=[10, 13, 19, 21, 23, None], dtype=["u1", "i1"])
def test_ties_round_to_even_and_extremes_saturate_in_every_opset(version, dtype):
    x = np.float32([-np.inf, -1e20, -300, -2.5, -1.5, -0.5, 0.5, 1.5, 2.5, 300, 1e20, np.inf])
    prefix, rest = "" if version else "ms.", (np.float32(1), np.array(3, dtype))
    Single(prefix + "QuantizeLinear", x, *rest, version=version).agrees()
    Single(prefix + "DequantizeLinear", codes(dtype, 9), *rest, version=version).agrees()
    Single("DequantizeLinear", integers(-(2**30), 2**30, 9, dtype="i4"), positives()).agrees()


@crossed(shape=[(), (7,), (3, 50)], offset=[-9, 0, 9], spread=[0, 1])
def test_dynamic_quantiser(shape, offset, spread):
    x = np.asarray(floats(*shape) * spread + offset, "f4")
    Single("DynamicQuantizeLinear", x, outputs=3).agrees(0)


@crossed(
    types=[("u1", "u1"), ("u1", "i1"), ("i1", "i1")],
    shapes=[((3, 9), (9, 4)), ((2, 3, 9), (9, 4)), ((2, 3, 9), (2, 9, 4)), ((9,), (9, 4))],
    is_per_column=[False, True],
    constants=[(), (1, 3)],
)
def test_integer_products(types, shapes, is_per_column, constants):
    a, b = codes(types[0], *shapes[0]), small(types[1], *shapes[1])
    columns = ((4,) if b.ndim == 2 else (2, 1, 4)) if is_per_column else ()
    zeros, scales = (codes(types[0]), small(types[1], *columns)), (positives(), positives(*columns))
    Single("MatMulInteger", a, b, *zeros, constants=constants).agrees()
    Single("MatMulInteger", a, b, constants=constants).agrees()
    Single(
        "ms.MatMulIntegerToFloat", a, b, *scales, *zeros, floats(4), constants=constants
    ).agrees()
    inputs = floats(*a.shape), b, scales[1], zeros[1], floats(4)
    Single("ms.DynamicQuantizeMatMul", *inputs, constants=constants).agrees()
    inputs = (
        a,
        scales[0],
        zeros[0],
        b,
        scales[1],
        zeros[1],
        np.float32(200 * positives()),
        codes(types[0]),
    )
    Single("QLinearMatMul", *inputs).agrees(steps=1)


@crossed(depth=[200, 300, 5001], budget=[0, cache.BUDGET_BYTES])
def test_sums_past_float32_are_exact(depth, budget):
    a, b = (integers(250, 256, *shape, dtype="u1") for shape in [(3, depth), (depth, 4)])
    usual, cache.BUDGET_BYTES = cache.BUDGET_BYTES, budget
    try:
        (product,) = Single("MatMulInteger", a, b, constants=[1]).reference()
        (image,) = Single("ConvInteger", a[:, None], b.T[:, None], constants=[1]).reference()
    finally:
        cache.BUDGET_BYTES = usual
    assert product.tolist() == image[..., 0].tolist() == (a.astype("i8") @ b).tolist()


@crossed(trans_a=[0, 1], trans_b=[0, 1], columns=[(), (5,)], c=[None, (5,), (5, 1)], output=[0, 1])
def test_quantised_gemm(trans_a, trans_b, columns, c, output):
    inputs = [codes("u1", 5, 5), positives(), codes("u1")]
    inputs += [small("i1", 5, 5), positives(*columns), small("i1", *columns)]
    inputs.append(c and integers(-999, 999, *c, dtype="i4"))
    inputs += [np.float32(100 * positives()), codes("u1")] if output else []
    Single("ms.QGemm", *inputs, transA=trans_a, transB=trans_b, alpha=0.7).agrees(steps=1)


@crossed(
    types=[("u1", "u1"), ("u1", "i1"), ("i1", "i1")],
    group=[1, 2, 4],
    channels=[(), (4,)],
    how=[{}, {"pads": [1, 2, 0, 1], "strides": [2, 1]}, {"auto_pad": "SAME_LOWER"}],
)
def test_integer_convolutions(types, group, channels, how):
    x, w = codes(types[0], 2, 4, 6, 7), small(types[1], 4, 4 // group, 2, 3)
    x_zero, w_zero = codes(types[0]), small(types[1])
    Single("ConvInteger", x, w, x_zero, w_zero, group=group, **how).agrees()
    rest = [positives(), x_zero, w, positives(*channels), np.full(channels, w_zero)]
    rest += [np.float32(300 * positives()), codes(types[0]), integers(-999, 999, 4, dtype="i4")]
    Single("QLinearConv", x, *rest, group=group, **how).agrees(steps=1)
    x = x.transpose(0, 2, 3, 1).copy()
    Single("ms.QLinearConv", x, *rest, group=group, channels_last=1, **how).agrees(steps=1)


def quantised(dtype, *shape):
    return [codes(dtype, *shape), positives() / np.float32(30), codes(dtype)]


@crossed(dtype=["u1", "i1"], shape=[(3, 4, 5), (5,), ()])
def test_qlinear_operators_on_two_inputs(dtype, shape):
    a, b, output = quantised(dtype, 3, 4, 5), quantised(dtype, *shape), quantised(dtype)[1:]
    Single("ms.QLinearAdd", *a, *b, *output).agrees(steps=1)
    Single("ms.QLinearMul", *a, *b, *output).agrees(steps=1)
    Single("ms.QLinearWhere", floats(4, 5) > 0, *a, *b, *output).agrees(steps=1)
    Single("ms.QLinearConcat", *output, *a, *quantised(dtype, 3, 2, 5), axis=-2).agrees(steps=1)


@crossed(
    dtype=["u1", "i1"],
    operator=[
        ("Sigmoid", {}),
        ("LeakyRelu", {"alpha": 0.2}),
        ("Softmax", {"opset": 13, "axis": 1}),
        ("Softmax", {"opset": 13}),
        ("Softmax", {"opset": 11, "axis": 2}),
        ("GlobalAveragePool", {}),
        ("GlobalAveragePool", {"channels_last": 1}),
        ("AveragePool", {"kernel_shape": [2, 3], "pads": [1, 1, 1, 1], "count_include_pad": 1}),
        ("AveragePool", {"kernel_shape": [2, 2], "strides": [2, 2], "ceil_mode": 1}),
        ("AveragePool", {"kernel_shape": [3, 3], "auto_pad": "SAME_UPPER", "channels_last": 1}),
    ],
)
def test_qlinear_operators_on_one_input(dtype, operator):
    name, how = operator
    output = quantised(dtype)[1:]
    if name == "Softmax":  # onnxruntime rounds 1 / scale down, so 1 / 255 would cost it a code.
        output = np.float32(1 / 256), np.array(np.iinfo(dtype).min, dtype)
    Single("ms.QLinear" + name, *quantised(dtype, 2, 4, 5, 7), *output, **how).agrees(steps=1)


@crossed(
    limit=200,
    bits=[2, 4, 8],
    block=[16, 32, 64, 128, 256, 512],
    depth=[16, 100, 600],
    zeros=[None, "packed", "floats"],
    has_bias=[False, True],
    dtype=["f4", "f2"],
)
def test_matmul_nbits(bits, block, depth, zeros, has_bias, dtype):
    block = min(block, 256) if bits == 2 else block  # onnxruntime has no larger ones.
    count = -(-depth // block)
    inputs = [floats(2, 3, depth, dtype=dtype), codes("u1", 5, count, block * bits // 8)]
    inputs.append(floats(5, count, dtype=dtype))
    if zeros == "floats" and bits == 4:
        inputs.append(8 * positives(5, count, dtype=dtype))
    else:
        inputs.append(zeros and codes("u1", 5, -(-count * bits // 8)))
    inputs += [None, floats(5, dtype=dtype)] if has_bias else []
    how = {"K": depth, "N": 5, "bits": bits, "block_size": block, "constants": [1, 2, 3, 5]}
    Single("ms.MatMulNBits", *inputs, **how).agrees()


def test_matmul_nbits_with_a_block_for_each_row():
    inputs, zeros = (floats(3, 64), codes("u1", 5, 4, 8), floats(20)), codes("u1", 10)
    how = {"K": 64, "N": 5, "bits": 4, "block_size": 16}
    Single("ms.MatMulNBits", *inputs, None, integers(0, 4, 64, dtype="i4"), **how).agrees()
    # Given g_idx, onnxruntime ignores packed zero points, even if g_idx changes no row's block.
    usual = Single("ms.MatMulNBits", *inputs, zeros, np.arange(64, dtype="i4") // 16, **how)
    assert_close(usual.reference(), Single("ms.MatMulNBits", *inputs, zeros, **how).runtime())


@crossed(kind=[0, 1], block=[16, 64], depth=[32, 37])
def test_matmul_bnb4(kind, block, depth):
    weights = codes("u1", (5 * depth + 1) // 2), positives(-(-5 * depth // block))
    how = {"K": depth, "N": 5, "block_size": block, "quant_type": kind}
    Single("ms.MatMulBnb4", floats(2, 3, depth), *weights, **how).agrees()


@crossed(
    kind=[TensorProto.INT4, TensorProto.UINT4],
    axes=[(0, 1), (0, 2), (1, 1), (2, 0), (-1, -2)],
    has_zeros=[False, True],
    indices=[(), (2, 3)],
)
def test_gather_blocks_of_four_bits(kind, axes, has_zeros, indices):
    shape, dtype = [20, 40, 18], helper.tensor_dtype_to_np_dtype(kind)
    data = integers(0, 16, *shape).astype(dtype)
    shape[axes[1]] = -(-shape[axes[1]] // 16)
    zeros = integers(0, 16, *shape).astype(dtype) if has_zeros else None
    inputs = data, integers(-18, 18, *indices), floats(*shape), zeros
    how = {"gather_axis": axes[0], "quantize_axis": axes[1], "block_size": 16}
    Single("ms.GatherBlockQuantized", *inputs, constants=[0, 2, 3], **how).agrees()


@crossed(bits=[2, 4, 8], count=[1, 3, 4], has_zeros=[False, True], dtype=["f4", "f2"])
def test_gather_blocks_of_bytes(bits, count, has_zeros, dtype):
    zeros = codes("u1", 9, -(-count * bits // 8)) if has_zeros else None
    data = codes("u1", 9, count * 2 * bits)
    inputs = data, integers(-9, 9, 2, 3), floats(9, count, dtype=dtype), zeros
    Single(
        "ms.GatherBlockQuantized", *inputs, bits=bits, block_size=16, constants=[0, 2, 3]
    ).agrees()
