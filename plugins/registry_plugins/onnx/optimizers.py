"""The names that ``disabled_optimizers`` takes."""

import os
import re
import tempfile
from collections.abc import Callable
from contextlib import suppress

# The log names graph transformers, but not the rewrite rules inside them, and 1.15 logs none.
# onnxruntime ignores a name that it does not know.
KNOWN = """
    CastChainElimination CastElimination ClipQuantRewrite ConvAddFusion ConvBNFusion ConvMulFusion
    DivMulFusion EliminateDropout EliminateIdentity EliminateSlice ExpandElimination FuseReluClip
    GemmSumFusion GemmTransposeFusion LabelEncoderFusion MatMul_BatchNormalization_Fusion
    NoopElimination NotWhereFusion Pad_Fusion PreShapeNodeElimination ReluQuantRewrite
    UnsqueezeElimination

    AttentionFusion BiasDropoutFusion BiasGeluFusion BiasSoftmaxFusion ConvActivationFusion
    ConvAddActivationFusion DoubleQDQPairsRemover DynamicQuantizeMatMulFusion EmbedLayerNormFusion
    FastGeluFusion GatherSliceToSplitFusion GatherToSliceFusion GatherToSplitFusion GeluFusion
    GemmActivationFusion LayerNormFusion MatMulActivationFusion MatMulAddFusion
    MatMulIntegerToFloatFusion MatMulScaleFusion MatmulTransposeFusion NchwcTransformer
    NhwcTransformer QDQFinalCleanupTransformer QDQPropagationTransformer QDQS8ToU8Transformer
    QDQSelectorActionTransformer QuickGeluFusion ReshapeFusion SimplifiedLayerNormFusion
    SkipLayerNormFusion TransposeOptimizer
""".split()  # noqa: SIM905
# These prepare the ground for others, or hold many rules, so blaming one says least.
_GENERAL = (
    "CommonSubexpressionElimination",
    "ConstantSharing",
    "ConstantFolding",
    "Level2_RuleBasedTransformer",
    "Level1_RuleBasedTransformer",
)
_LOGGED = re.compile(rb"GraphTransformer (\w+) modified")


def discover(load_verbosely: Callable[[], object]) -> list[str]:
    """The known names and those that the log of one load shows, the most specific first."""
    with tempfile.TemporaryFile() as log:
        stderr = os.dup(2)
        os.dup2(log.fileno(), 2)
        try:
            with suppress(Exception):  # A load that fails has still logged most names.
                load_verbosely()
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)
        log.seek(0)
        # On Windows the log is UTF-16.
        logged = [name.decode() for name in _LOGGED.findall(log.read().replace(b"\0", b""))]
    return [*(name for name in dict.fromkeys([*KNOWN, *logged]) if name not in _GENERAL), *_GENERAL]
