"""Inputs that the real models would get in an application."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from transformers import AutoTokenizer, WhisperFeatureExtractor

from tests.helpers.real_models import MINILM, PIPER, REVIEWS, photograph_crops, real_model

PHONEMES = [
    "ðə fˈɪlm wʌzɐ dᵻlˈaɪt fɹʌm stˈɑːɹt tə fˈɪnɪʃ.",  # noqa: RUF001
    "aɪ fˈɛl ɐslˈiːp bᵻfˌoːɹ ðɪ ˈɛndɪŋ.",  # noqa: RUF001
]
Samples = Iterator[dict[str, np.ndarray]]


def sentences() -> Samples:
    tokenizer = AutoTokenizer.from_pretrained(MINILM)
    for sentence in REVIEWS:
        yield dict(tokenizer([sentence], return_tensors="np"))


def decoding() -> Samples:
    """Yield a prompt, and then three steps that use its cache."""
    session = onnxruntime.InferenceSession(real_model("distilgpt2"))
    tokenizer = AutoTokenizer.from_pretrained("distilbert/distilgpt2")
    tokens = tokenizer([next(iter(REVIEWS))], return_tensors="np")["input_ids"]
    names = [each.name for each in session.get_inputs() if each.name.startswith("past")]
    cache, seen = [np.zeros((1, 12, 0, 64), np.float32)] * len(names), 0
    for _ in range(4):
        total = seen + tokens.shape[1]
        inputs = dict(zip(names, cache, strict=True), input_ids=tokens)
        inputs["attention_mask"] = np.ones((1, total), np.int64)
        inputs["position_ids"] = np.arange(seen, total)[np.newaxis]
        yield inputs
        logits, *cache = session.run(None, inputs)
        tokens, seen = logits[:, -1:].argmax(-1), total


def phonemes() -> Samples:
    ids = json.loads(Path(hf_hub_download(PIPER[0], f"{PIPER[1]}.json")).read_bytes())
    for text in PHONEMES:
        row = [n for symbol in f"^{'_'.join(text)}$" for n in ids["phoneme_id_map"][symbol]]
        scales = np.float32([0.667, 1, 0.8])
        yield {"input": np.int64([row]), "input_lengths": np.int64([len(row)]), "scales": scales}


def speech() -> Samples:
    """Yield the spectra of what piper says."""
    voice, extract = onnxruntime.InferenceSession(real_model("piper")), WhisperFeatureExtractor()
    for inputs in phonemes():
        sound = voice.run(None, inputs)[0].reshape(-1)
        sound = np.interp(np.arange(0, len(sound), 22050 / 16000), np.arange(len(sound)), sound)
        yield dict(extract(sound, sampling_rate=16000, return_tensors="np"))


SAMPLES = {
    "minilm": sentences,
    "resnet18": photograph_crops,
    "distilgpt2": decoding,
    "whisper-encoder": speech,
    "piper": phonemes,
}


def save(path: str, samples: Samples) -> str:
    arrays = {}
    for number, sample in enumerate(samples):
        arrays |= {f"{number}/{name}": array for name, array in sample.items()}
    np.savez(path, **arrays)
    return path
