"""Operators that turn text into features, as scikit-learn's vectorisers are exported."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal

import numpy as np

from registry.errors import UnsupportedError
from registry_plugins.reference.kernels.common import require
from registry_plugins.reference.kernels.table import MICROSOFT, Array, exact, prepared


@exact("StringNormalizer")
def normalise(
    x: Array,
    *,
    case_change_action: Literal["NONE", "LOWER", "UPPER"] = "NONE",
    is_case_sensitive: int = 0,
    locale: str = "",
    stopwords: Sequence[str] = (),
) -> Array:
    require(x.ndim == 1 or x.shape[:-1] == (1,), "the input must be one row")
    texts = x.ravel().tolist()
    is_usual = locale in ("", "C.UTF-8") or locale.startswith("en")
    if not is_usual and (locale.startswith(("az", "tr")) or not "".join(texts).isascii()):
        raise UnsupportedError(f"the letter case of the locale {locale} is not implemented")
    if is_case_sensitive:
        texts = [text for text in texts if text not in stopwords]
    elif stopwords:
        lowered = set(map(_lower, stopwords))
        texts = [text for text in texts if _lower(text) not in lowered]
    if case_change_action != "NONE":
        texts = list(map(_lower if case_change_action == "LOWER" else _upper, texts))
    return np.array(texts or [""], object).reshape(*x.shape[:-1], -1)


# A locale changes one character into one, whatever is around it. Python's own methods do more.
def _lower(text: str) -> str:
    return "".join(letter.lower()[0] for letter in text)


def _upper(text: str) -> str:
    return "".join(letter.upper() if len(letter.upper()) == 1 else letter for letter in text)


@exact("StringSplit")
def string_split(x: Array, *, delimiter: str = "", maxsplit: int = -1) -> tuple[Array, Array]:
    """Find no pieces in an empty string, as onnxruntime does. ONNX's text does not say."""
    rows: list[list[str]] = [
        text.split(delimiter or None, maxsplit) if text else [] for text in x.flat
    ]
    return _padded(rows, "", x.shape), np.array(list(map(len, rows)), np.int64).reshape(x.shape)


def _padded(rows: list[list[str]], fill: str, shape: tuple[int, ...]) -> Array:
    y = np.full((len(rows), max(map(len, rows), default=0)), fill, object)
    for number, row in enumerate(rows):
        y[number, : len(row)] = row
    return y.reshape(*shape, y.shape[1])


def _compile(source: str) -> re.Pattern[str]:
    """Compile one of RE2's regular expressions, in which classes such as ``\\w`` are ASCII."""
    if "[:" in source:
        raise UnsupportedError(f"the POSIX class in the pattern {source!r} is not implemented")
    try:
        return re.compile(source, re.ASCII)
    except (re.error, ValueError) as error:
        raise UnsupportedError(f"the pattern {source!r} is not implemented: {error}") from None


@prepared("RegexFullMatch")
def regex_full_match(*, pattern: str) -> Callable[[Array], Array]:
    compiled = _compile(pattern)
    return np.vectorize(lambda text: compiled.fullmatch(text) is not None, otypes=[bool])


class _Pattern:
    """Find the longest match, as Tokenizer must. Python stops at the first choice that fits."""

    def __init__(self, source: str) -> None:
        self._first = _compile(source)
        self._has_choices = re.search(r"[|?)]", source) is not None

    def search(self, text: str, start: int) -> re.Match[str] | None:
        match = self._first.search(text, start)
        while match and self._has_choices:
            flags, body = re.findall(r"(?s)^(\(\?[ims]+\))?(.*)", self._first.pattern)[0]
            leaves_less = rf"{flags}(?:{body})(?![\s\S]{{{len(text) - match.end()}}})"
            longer = re.compile(leaves_less, re.ASCII).match(text, match.start())
            if longer is None:
                break
            match = longer
        return match

    def tokens(self, text: str, shortest: int) -> Iterator[str]:
        match = self.search(text, 0)
        while match and match.start() < len(text):
            is_kept = len(match[0]) >= shortest
            if is_kept:
                yield match[0]
            match = self.search(text, match.end() if is_kept else match.start() + 1)

    def pieces(self, text: str, shortest: int) -> Iterator[str]:
        start = 0
        while start < len(text):
            match = self.search(text, start)
            if match and not match[0]:
                raise UnsupportedError("a separator that matches nothing is not implemented")
            end, following = match.span() if match else (len(text), len(text))
            if end - start >= shortest:
                yield text[start:end]
            start = following


@prepared("Tokenizer", MICROSOFT)
def tokenizer(
    *,
    mark: int,
    mincharnum: int,
    pad_value: str,
    separators: Sequence[str] = (),
    tokenexp: str = "",
) -> Callable[[Array], Array]:
    is_by_character = list(separators) == [""] or tokenexp == "."
    token, gaps = _Pattern(tokenexp), [_Pattern(separator) for separator in separators]

    def split(text: str) -> list[str]:
        if is_by_character:
            return list(text)
        if tokenexp:
            return list(token.tokens(text, mincharnum))
        pieces = [text]
        for gap in gaps:
            wholes, pieces = pieces, []
            for whole in wholes:
                pieces += gap.pieces(whole, mincharnum)
        return pieces

    def run(x: Array) -> Array:
        require(x.ndim in (1, 2), "the input must have rank 1 or 2")
        if not x.size:
            return x
        rows = [split(text) for text in x.flat]
        if mark and any(rows):
            rows = [["\x02", *row, "\x03"] for row in rows]
        return _padded(rows, pad_value, x.shape)

    return run


@prepared("TfIdfVectorizer")
def tf_idf_vectorizer(
    *,
    min_gram_length: int,
    max_gram_length: int,
    max_skip_count: int,
    mode: Literal["TF", "IDF", "TFIDF"],
    ngram_counts: list[int],
    ngram_indexes: list[int],
    pool_int64s: Sequence[int] = (),
    pool_strings: Sequence[str] = (),
    weights: Sequence[float] = (),
) -> Callable[[Array], Array]:
    pool: Sequence[Any] = pool_strings or pool_int64s
    grams = []
    for length, (start, end) in enumerate(itertools.pairwise([*ngram_counts, len(pool)]), 1):
        grams += [tuple(pool[place : place + length]) for place in range(start, end, length)]
    columns = dict(zip(grams, ngram_indexes, strict=False))
    width = max(ngram_indexes) + 1
    # The weights are in the pool's order. Before 1.30, onnxruntime read them in the output's.
    factors = np.ones(width, np.float32)
    factors[ngram_indexes] = weights or 1

    def run(x: Array) -> Array:
        require(x.ndim < 2 or (x.ndim == 2 and len(x)), "the input must be a row, or some rows")
        rows = np.atleast_2d(x).tolist()
        counts = np.zeros((len(rows), width), np.float32)
        for number, row in enumerate(rows):
            for gram in _grams(row, range(min_gram_length, max_gram_length + 1), max_skip_count):
                if gram in columns:
                    counts[number, columns[gram]] += 1
        if mode != "TF":
            counts = factors * (counts if mode == "TFIDF" else counts > 0)
        return counts.reshape(*x.shape[:-1], width)

    return run


def _grams(row: list[Any], lengths: range, max_skip: int) -> Iterator[tuple[Any, ...]]:
    for length in lengths:
        for step in range(1, 2 if length == 1 else max_skip + 2):
            yield from zip(*(row[place * step :] for place in range(length)), strict=False)


@exact("MurmurHash3", MICROSOFT)
def murmur_hash(x: Array, *, positive: int = 1, seed: int = 0) -> Array:
    keys = [value.encode() if isinstance(value, str) else value.tobytes() for value in x.flat]
    hashes = np.array([_murmur(key, seed) for key in keys], np.uint32).reshape(x.shape)
    return hashes if positive else hashes.view(np.int32)


def _murmur(key: bytes, seed: int) -> int:
    """Compute MurmurHash3_x86_32."""

    def rotate(value: int, bits: int) -> int:
        value %= 2**32
        return (value << bits | value >> 32 - bits) % 2**32

    state = seed % 2**32
    for start in range(0, len(key), 4):
        word = int.from_bytes(key[start : start + 4], "little")
        state ^= rotate(word * 0xCC9E2D51, 15) * 0x1B873593 % 2**32
        if start + 4 <= len(key):
            state = (rotate(state, 13) * 5 + 0xE6546B64) % 2**32
    state ^= len(key)
    state = (state ^ state >> 16) * 0x85EBCA6B % 2**32
    state = (state ^ state >> 13) * 0xC2B2AE35 % 2**32
    return state ^ state >> 16
