"""The real models are what their names say, and generated samples suit them."""

import numpy as np
import onnx
import onnxruntime
import pytest

from tests.helpers.generating import Samples
from tests.helpers.real_models import NAMES, QUICK, real_model

pytestmark = pytest.mark.models

MODELS = [pytest.param(name, marks=[] if name in QUICK else pytest.mark.thorough) for name in NAMES]
TELLING_OPERATORS = {
    "minilm": "Softmax",
    "minilm-float16": "Cast",
    "minilm-int8": "DynamicQuantizeLinear",
    "minilm-full-int8": "DynamicQuantizeLinear",
    "minilm-4bit": "MatMulNBits",
    "sklearn-zipmap": "ZipMap",
    "sklearn-text": "Tokenizer",
    "piper": "RandomNormalLike",
    "kokoro": "DynamicQuantizeLSTM",
    "resnet18": "Conv",
    "resnet18-qdq": "QuantizeLinear",
    "resnet18-per-channel-qdq": "QuantizeLinear",
    "distilgpt2": "Softmax",
    "whisper-encoder": "Conv",
    "whisper-decoder": "Softmax",
}


@pytest.mark.parametrize("name", MODELS)
def test_a_real_model_is_alone_in_its_folder_and_loads(name):
    path = real_model(name)
    assert list(path.parent.iterdir()) == [path]
    assert TELLING_OPERATORS[name] in {node.op_type for node in onnx.load(path).graph.node}
    assert onnxruntime.InferenceSession(path).get_outputs()


@pytest.mark.parametrize("name", MODELS)
def test_generated_samples_run_at_once_and_give_live_outputs(name):
    samples = Samples(onnx.load(real_model(name)))
    # onnxruntime refuses an empty batch of text.
    assert (len(samples.ordinary), samples.refusals) == (4, name == "sklearn-text")
    results = np.concatenate([samples.run(sample)[0].ravel() for sample in samples.ordinary])
    assert len(np.unique(results)) > 1
    assert results.dtype.kind != "f" or np.isfinite(results).all()
