"""How each operator rounds. One that is not listed is taken to round each result once."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


MOVES = _names("""
    ArrayFeatureExtractor CategoryMapper CenterCropPad Clip Compress Concat ConcatFromSequence
    Constant ConstantOfShape DepthToSpace DictVectorizer Dropout Expand EyeLike FeatureVectorizer
    Flatten Gather GatherElements GatherND GlobalMaxPool Identity Imputer LabelEncoder Max MaxPool
    MaxUnpool Min NhwcMaxPool OneHot OneHotEncoder Optional OptionalGetElement Pad ReduceMax
    ReduceMin Relu Reshape ReverseSequence SequenceAt SequenceConstruct SequenceErase
    SequenceInsert Slice SpaceToDepth Split SplitToSequence Squeeze TensorScatter Tile Transpose
    Trilu Unsqueeze Where ZipMap
""")
"""These only move or select values, so they are exact."""
SCATTERS = _names("Scatter ScatterElements ScatterND")
"""These move values, unless they have a ``reduction``."""
SIZES = _names("Shape Size SequenceLength OptionalHasElement")
"""These do not look at values."""
CONTROL = _names("If Loop Scan SequenceMap")
ARITHMETIC = _names("""
    Abs Add Cast CastLike DequantizeLinear Div Mean Mul Neg Range Reciprocal Sqrt Sub Sum
""")
"""IEEE 754 fixes their results, so on sizes and constants every backend agrees."""

CHOICES = _names("""
    ArgMax ArgMin Binarizer Ceil Equal Floor Greater GreaterOrEqual Hardmax Less LessOrEqual
    NonMaxSuppression NonZero Round Sign TopK Unique
""")
"""Step functions of their float inputs. So is a cast to an integer or a boolean."""
TREES = _names("TreeEnsemble TreeEnsembleClassifier TreeEnsembleRegressor")
"""These choose by thresholds, and then add up."""
CLASSIFIERS = _names("LinearClassifier SVMClassifier TreeEnsembleClassifier")
"""These give a label and the scores that it was chosen by."""
DYNAMIC_QUANTIZERS = _names("DynamicQuantizeLinear DynamicQuantizeMatMul")
"""These quantise their first input to 8 bits, over its own range."""

SUMS = _names("""
    Attention AveragePool CDist Conv ConvTranspose CumSum DeformConv DynamicQuantizeLSTM Einsum
    FusedConv FusedGemm FusedMatMul Gemm GemmFastGelu GlobalAveragePool GlobalLpPool GroupNorm
    GroupNormalization GroupQueryAttention GRU InstanceNormalization LayerNormalization
    LinearClassifier LinearRegressor LogSoftmax LpNormalization LpPool LSTM MatMul MatMulBnb4
    MatMulNBits MeanVarianceNormalization MultiHeadAttention NegativeLogLikelihoodLoss NhwcConv
    ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMean ReduceProd ReduceSum ReduceSumSquare
    RMSNormalization RNN ScatterElements ScatterND SimplifiedLayerNormalization
    SkipLayerNormalization SkipSimplifiedLayerNormalization Softmax SoftmaxCrossEntropyLoss
    SVMClassifier SVMRegressor TransposeMatMul
""")
"""These add many terms, in an order that each backend chooses."""
LAYERS = _names("""
    Attention Conv ConvTranspose FusedConv FusedGemm FusedMatMul Gemm GroupQueryAttention GRU
    InstanceNormalization LayerNormalization LSTM MatMul MatMulNBits MultiHeadAttention ReduceMean
    SimplifiedLayerNormalization SkipLayerNormalization SkipSimplifiedLayerNormalization
""")
"""A model in 16 bits is cut before each of these, or its noise would hide a fault in one."""

ABSOLUTE_ERRORS = {
    **dict.fromkeys(_names("Acos Asin Atan Atanh Celu Cos Elu Erf Log LogSoftmax Selu"), 1.0),
    **dict.fromkeys(_names("Acosh Asinh ReduceLogSum ReduceLogSumExp Sin Sinh Softplus"), 1.0),
    **dict.fromkeys(_names("HardSigmoid Sigmoid Tanh"), 1.0),
    **dict.fromkeys(_names("DynamicQuantizeLSTM GRU LSTM RNN"), 4.0),
    **dict.fromkeys(CLASSIFIERS, 1.0),
    "SoftmaxCrossEntropyLoss": 1.0,
    "Softmax": 2.0**-80,  # Backends underflow to zero at different points.
}
"""Backends approximate these to some units of 1, however small the result is."""
GATED = _names("BiasGelu FastGelu Gelu HardSwish Mish QuickGelu Swish")
"""These multiply their input by such an approximation."""
BLENDS = _names("""
    Attention DFT EmbedLayerNormalization FusedConv FusedGemm GemmFastGelu GridSample
    MatMulIntegerToFloat MatMulNBits QAttention QEmbedLayerNormalization Resize RoiAlign STFT
    Upsample
""")
"""An error in one of their results follows the size of all the results."""
POWERS = _names("Cosh Exp LRN Pow Tan")
"""Backends approximate these to a few units of the result."""


def is_requantizer(op_type: str) -> bool:
    """Return True for an operator that takes quantised values and rounds its result to codes."""
    return op_type.startswith("QLinear") or op_type in ("QGemm", "QOrderedMatMul")


def terms(op_type: str, inputs: Sequence[Any], attributes: Any) -> int:
    """Estimate how many terms one of ``SUMS`` adds up for each result."""
    shape = inputs[0].shape
    if "Conv" in op_type:
        return math.prod(inputs[1].shape[1:])
    if op_type in SCATTERS:
        return int(inputs[2].size) // max(inputs[0].size, 1)
    if "kernel_shape" in attributes:
        return math.prod(attributes["kernel_shape"])
    if op_type.startswith(("Global", "Instance", "GroupNorm")):
        return math.prod(shape[2:])
    if op_type.startswith("Reduce"):
        axes = (
            inputs[1] if len(inputs) > 1 and inputs[1] is not None else attributes.get("axes", ())
        )
        return math.prod(shape[axis] for axis in axes) if len(axes) else math.prod(shape)
    if "MatMul" in op_type or "Norm" in op_type:
        return int(shape[-1]) if shape else 1
    return int(max(shape, default=1))
