"""The operators of ai.onnx.ml that prepare features and label results."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from registry_plugins.reference.kernels.common import require
from registry_plugins.reference.kernels.table import ML, Array, exact, prepared


def _per_feature(values: Sequence[float], x: Array, dtype: Any) -> Array:
    require(len(values) in (1, x.shape[-1]), "there must be one value, or one for each feature")
    return np.array(values, dtype)


@exact("Scaler", ML)
def scaler(x: Array, *, offset: Sequence[float] = (0,), scale: Sequence[float] = (1,)) -> Array:
    dtype = np.float64 if x.dtype == np.float64 else np.float32
    y = (x.astype(dtype) - _per_feature(offset, x, dtype)) * _per_feature(scale, x, dtype)
    return y.astype(np.float32)


@exact("Normalizer", ML)
def normalizer(x: Array, *, norm: Literal["MAX", "L1", "L2"] = "MAX") -> Array:
    require(x.ndim in (1, 2), "the input must have rank 1 or 2")
    values = x.astype(np.float64)
    if norm == "MAX":
        norms = values.max(-1, keepdims=True)
    else:
        norms = np.linalg.norm(values, 1 if norm == "L1" else 2, axis=-1, keepdims=True)
    return (values / np.where(norms == 0, 1, norms)).astype(np.float32)


@exact("Binarizer", ML)
def binarizer(x: Array, *, threshold: float = 0.0) -> Array:
    require(not np.isnan(x).any(), "the input holds NaN")
    return (x > threshold).astype(x.dtype)


@exact("Imputer", ML)
def imputer(
    x: Array,
    *,
    imputed_value_floats: Sequence[float] = (),
    imputed_value_int64s: Sequence[int] = (),
    replaced_value_float: float = 0.0,
    replaced_value_int64: int = 0,
) -> Array:
    missing = replaced_value_float if imputed_value_floats else replaced_value_int64
    values = _per_feature(imputed_value_floats or imputed_value_int64s, x, x.dtype)
    return np.where(np.isnan(x) if np.isnan(missing) else x == missing, values, x)


@exact("ArrayFeatureExtractor", ML)
def extract_features(x: Array, indices: Array) -> Array:
    require(indices.size and indices.min() >= 0, "the indices are missing or negative")
    return np.atleast_2d(x)[..., indices.ravel()]


@exact("FeatureVectorizer", ML)
def join_features(*inputs: Array, inputdimensions: list[int]) -> Array:
    parts = []
    for x, width in zip(inputs, inputdimensions, strict=True):
        rows = x.reshape(1 if x.ndim == 1 else len(x), -1)[:, :width].astype(np.float32)
        parts.append(np.pad(rows, [(0, 0), (0, width - rows.shape[1])]))
    return np.hstack(parts)


@exact("DictVectorizer", ML)
def dict_vectorizer(
    x: dict[Any, Any],
    *,
    int64_vocabulary: Sequence[int] = (),
    string_vocabulary: Sequence[str] = (),
) -> Array:
    kind = np.array(list(x.values())).dtype.kind
    dtype, absent = {"U": (object, ""), "i": (np.int64, 0)}.get(kind, (np.float32, 0))
    keys: Sequence[Any] = int64_vocabulary or string_vocabulary
    return np.array([[x.get(key, absent) for key in keys]], dtype)


def _mapper(keys: Sequence[Any], values: Array, default: Any) -> Callable[[Array], Array]:
    """Make a function that looks each element up. NaN is a key like any other."""
    places = {key if key == key else None: place for place, key in enumerate(keys)}
    table = np.append(values, np.array(default, values.dtype))

    def look_up(x: Array) -> Array:
        found = [places.get(key if key == key else None, -1) for key in x.ravel().tolist()]
        return table[found].reshape(x.shape)

    return look_up


@prepared("CategoryMapper", ML)
def category_mapper(
    *,
    cats_int64s: Sequence[int],
    cats_strings: Sequence[str],
    default_int64: int = -1,
    default_string: str = "_Unused",
) -> Callable[[Array], Array]:
    to_numbers = _mapper(cats_strings, np.array(cats_int64s, np.int64), default_int64)
    to_strings = _mapper(cats_int64s, np.array(cats_strings, object), default_string)
    return lambda x: to_numbers(x) if x.dtype.kind == "O" else to_strings(x)


@prepared("LabelEncoder", ML)
def label_encoder(
    *,
    classes_strings: Sequence[str] = (),
    keys_floats: Sequence[float] = (),
    keys_int64s: Sequence[int] = (),
    keys_strings: Sequence[str] = (),
    keys_tensor: Array = None,
    values_floats: Sequence[float] = (),
    values_int64s: Sequence[int] = (),
    values_strings: Sequence[str] = (),
    values_tensor: Array = None,
    default_float: float = -0.0,
    default_int64: int = -1,
    default_string: str = "_Unused",
    default_tensor: Array = None,
) -> Callable[[Array], Array]:
    if classes_strings:  # The first version maps between strings and their positions.
        return category_mapper(
            cats_int64s=range(len(classes_strings)),
            cats_strings=classes_strings,
            default_int64=default_int64,
            default_string=default_string,
        )
    keys: Sequence[Any] = keys_floats or keys_int64s or keys_strings or keys_tensor.tolist()
    values = values_tensor
    for listed, dtype in ((values_floats, "f4"), (values_int64s, "i8"), (values_strings, "O")):
        if listed:
            values = np.array(listed, dtype)
    default = {"f": default_float, "O": default_string}.get(values.dtype.kind, default_int64)
    return _mapper(keys, values, default if default_tensor is None else default_tensor)


@prepared("OneHotEncoder", ML)
def one_hot_encoder(
    *, cats_int64s: Sequence[int] = (), cats_strings: Sequence[str] = (), zeros: int = 1
) -> Callable[[Array], Array]:
    categories: Sequence[Any] = cats_int64s or cats_strings
    columns = np.arange(len(categories))
    find = _mapper(categories, columns, -1)

    def run(x: Array) -> Array:
        found = find(x.astype(np.int64) if cats_int64s else x)
        require(zeros or np.all(found >= 0), "a category is unknown")
        return (found[..., None] == columns).astype(np.float32)

    return run


@exact("ZipMap", ML)
def zip_map(
    x: Array, *, classlabels_int64s: Sequence[int] = (), classlabels_strings: Sequence[str] = ()
) -> list[dict[Any, float]]:
    require(x.ndim in (1, 2), "the input must have rank 1 or 2")
    labels: Sequence[Any] = classlabels_int64s or classlabels_strings
    return [dict(sorted(zip(labels, row, strict=True))) for row in np.atleast_2d(x).tolist()]
