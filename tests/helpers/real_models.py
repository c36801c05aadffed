"""Real models, downloaded or exported on first use with the tools that users use.

They are kept in the folder that REGISTRY_TEST_MODELS names, or else in the user's cache. The
`models` nox session installs the tools. Each is imported only by the model that needs it.
"""

import os
import shutil
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import platformdirs
from filelock import FileLock

MINILM = "Xenova/all-MiniLM-L6-v2"
PIPER = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
REVIEWS = {
    "The film was a delight from start to finish": "good",
    "A warm story, and the acting is superb": "good",
    "Great music and a clever, moving ending": "good",
    "I would gladly watch this film again": "good",
    "The plot was dull and far too long": "bad",
    "Terrible acting, and the story makes no sense": "bad",
    "I fell asleep before the ending": "bad",
    "A noisy mess that wastes a great cast": "bad",
    "The music is fine but the plot is thin": "mixed",
    "Some clever scenes and some dull ones": "mixed",
}


def real_model(name: str) -> Path:
    """Return the ONNX file of one of NAMES. It is alone in its folder."""
    build = _BUILDERS[name]
    root = Path(os.environ.get("REGISTRY_TEST_MODELS") or _default_folder()).absolute()
    root.mkdir(parents=True, exist_ok=True)
    folder = root / name
    with FileLock(root / f".{name}.lock"):
        if not folder.is_dir():
            with tempfile.TemporaryDirectory(prefix=f".{name}-", dir=root) as scratch:
                unfinished = Path(scratch, name)
                unfinished.mkdir()
                build(unfinished / "model.onnx")
                unfinished.rename(folder)
    return folder / "model.onnx"


def _default_folder():
    return platformdirs.user_cache_path("registry-test-models")


def _download(repository, file, path):
    from huggingface_hub import hf_hub_download

    shutil.copyfile(hf_hub_download(repository, file), path)


def _export_with_optimum(repository, task, file, path):
    """Export a model from the hub, and keep one of the files that optimum writes."""
    from optimum.exporters.onnx import main_export

    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        main_export(repository, folder, task=task, do_validation=False)
        Path(folder, file).rename(path)


def _minilm_float16(path):
    from onnxruntime.transformers.float16 import convert_float_to_float16
    from onnxruntime.transformers.onnx_model import OnnxModel

    halved = convert_float_to_float16(onnx.load(real_model("minilm")), keep_io_types=True)
    # The converter appends its casts. This wrapper sorts the nodes before it saves them.
    OnnxModel(halved).save_model_to_file(str(path))


def _minilm_full_int8(path):
    """Keep the quantiser's defaults, whose weights use all 8 bits."""
    from onnxruntime.quantization import quantize_dynamic

    quantize_dynamic(onnx.load(real_model("minilm")), path)


def _minilm_4bit(path):
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    model = onnx.load(real_model("minilm"))
    quantizer = MatMulNBitsQuantizer(model, block_size=32, is_symmetric=True)
    quantizer.process()
    quantizer.model.save_model_to_file(str(path))


def _resnet18(path):
    import torch
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    from tests.helpers.resnet import ResNet18

    network = ResNet18().eval()
    weights = hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    network.load_state_dict(load_file(weights))
    torch.onnx.export(
        network,
        (torch.zeros(1, 3, 224, 224),),
        path,
        input_names=["image"],
        output_names=["logits"],
        dynamic_axes={"image": {0: "batch"}, "logits": {0: "batch"}},
        opset_version=17,
        dynamo=False,
    )


def _resnet18_qdq(path, **options):
    from onnxruntime.quantization import CalibrationDataReader, QuantFormat, quantize_static

    class Photographs(CalibrationDataReader):
        def __init__(self):
            self.crops = photograph_crops()

        def get_next(self):
            return next(self.crops, None)

    plain = real_model("resnet18")
    quantize_static(plain, path, Photographs(), quant_format=QuantFormat.QDQ, **options)


def photograph_crops():
    """Yield inputs for resnet18, cut from the two photographs that scikit-learn ships."""
    from sklearn.datasets import load_sample_images

    for photograph in load_sample_images().images:
        scaled = (photograph / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
        for top, left in [(0, 0), (200, 0), (100, 200), (0, 400), (200, 400)]:
            crop = scaled[top : top + 224, left : left + 224].transpose(2, 0, 1)
            yield {"image": crop[np.newaxis].astype(np.float32)}


def _sklearn_zipmap(path):
    from skl2onnx import to_onnx
    from sklearn.datasets import load_wine
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    features, labels = load_wine(return_X_y=True)
    features = features.astype(np.float32)
    pipeline = make_pipeline(StandardScaler(), RandomForestClassifier(20, random_state=0))
    pipeline.fit(features, labels)
    onnx.save(to_onnx(pipeline, features[:1]), path)


def _sklearn_text(path):
    from skl2onnx import to_onnx
    from skl2onnx.common.data_types import StringTensorType
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    pipeline = make_pipeline(TfidfVectorizer(ngram_range=(1, 2)), LogisticRegression())
    pipeline.fit(list(REVIEWS), list(REVIEWS.values()))
    # Without a locale onnxruntime asks for en_US.UTF-8, which a bare machine lacks.
    options = {TfidfVectorizer: {"locale": "C"}}
    inputs = [("text", StringTensorType([None, 1]))]
    onnx.save(to_onnx(pipeline, initial_types=inputs, options=options), path)


_whisper = partial(_export_with_optimum, "openai/whisper-tiny", "automatic-speech-recognition")

_BUILDERS = {
    "minilm": partial(_download, MINILM, "onnx/model.onnx"),
    "minilm-float16": _minilm_float16,
    "minilm-int8": partial(_download, MINILM, "onnx/model_quantized.onnx"),
    "minilm-full-int8": _minilm_full_int8,
    "minilm-4bit": _minilm_4bit,
    "sklearn-zipmap": _sklearn_zipmap,
    "sklearn-text": _sklearn_text,
    "piper": partial(_download, *PIPER),
    "kokoro": partial(
        _download, "onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model_quantized.onnx"
    ),
    "resnet18": _resnet18,
    "resnet18-qdq": _resnet18_qdq,
    "resnet18-per-channel-qdq": partial(_resnet18_qdq, per_channel=True),
    "distilgpt2": partial(
        _export_with_optimum, "distilbert/distilgpt2", "text-generation-with-past", "model.onnx"
    ),
    "whisper-encoder": partial(_whisper, "encoder_model.onnx"),
    "whisper-decoder": partial(_whisper, "decoder_model.onnx"),
}

NAMES = tuple(_BUILDERS)
QUICK = ("minilm-int8", "minilm-4bit", "sklearn-zipmap", "sklearn-text")
"""The models that CI checks: they are quick to make and to run, and need no torch."""
