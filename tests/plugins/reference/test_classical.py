"""ai.onnx.ml and the text operators, against onnxruntime."""

import numpy as np
import pytest
from onnx import numpy_helper

from registry.errors import UnsupportedError
from tests.helpers.kernels import Single, crossed, floats, integers, positives

MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]
TEXTS = np.array(
    ["The cat, the CAT's hat", "", "a  b-c_d 12", "Straße İ ΟΔΟΣ naïve", "abab aab", " x "], object
)


def forest(prefix, columns, weights, modes=MODES):
    """Make three trees of seven nodes, whose leaves each vote in every one of ``columns``."""
    count = 12 * len(columns)
    kinds = np.array(modes)[integers(0, len(modes), 3, 7)].astype(object)
    kinds[:, 3:] = "LEAF"
    return {
        "nodes_treeids": np.arange(3).repeat(7),
        "nodes_nodeids": list(range(7)) * 3,
        "nodes_featureids": integers(0, 4, 21),
        "nodes_values": integers(-1, 2, 21, dtype="f4"),
        "nodes_modes": kinds.ravel().tolist(),
        "nodes_truenodeids": [1, 3, 5, 0, 0, 0, 0] * 3,
        "nodes_falsenodeids": [2, 4, 6, 0, 0, 0, 0] * 3,
        "nodes_missing_value_tracks_true": integers(0, 2, 21),
        f"{prefix}_treeids": np.arange(3).repeat(count // 3),
        f"{prefix}_nodeids": np.tile(np.arange(3, 7).repeat(len(columns)), 3),
        f"{prefix}_ids": columns * 12,
        f"{prefix}_weights": weights(count),
    }


def rows(dtype, count=40):
    x = integers(-2, 3, count, 4).astype(dtype)
    if x.dtype.kind == "f":
        x[floats(count, 4) > 1] = np.nan
    return x


def labels(count, kind, name="int64s"):
    if kind == "strings":
        return {"classlabels_strings": list("dbca")[:count]}
    return {f"classlabels_{name}": [7, 3, 5, 1][:count]}


@crossed(
    aggregate=["SUM", "AVERAGE", "MIN", "MAX"],
    columns=[[0], [0, 1, 2]],
    has_base=[False, True],
    modes=[MODES, MODES[:1]],
    dtype=["f4", "f8"],
)
def test_tree_regressor(aggregate, columns, has_base, modes, dtype):
    width = max(columns) + 1
    how = forest("target", columns, floats, modes) | {"aggregate_function": aggregate}
    base = floats(width) if has_base else None
    Single(
        "ml.TreeEnsembleRegressor", rows(dtype), n_targets=width, base_values=base, **how
    ).agrees()


def test_a_tree_with_thresholds_in_doubles():
    how = forest("target", [0], floats, MODES[:1])
    for name in ("nodes_values", "target_weights"):
        how[f"{name}_as_tensor"] = numpy_helper.from_array(how.pop(name).astype("f8") - 1e-12)
    Single("ml.TreeEnsembleRegressor", rows("f8"), n_targets=1, **how).agrees()


@crossed(
    transform=["NONE", "LOGISTIC", "SOFTMAX", "SOFTMAX_ZERO"],
    kind=["strings", "numbers"],
    has_base=[False, True],
    dtype=["f4", "i8"],
)
def test_tree_classifier(transform, kind, has_base, dtype):
    how = forest("class", [0, 1, 2], floats) | labels(3, kind) | {"post_transform": transform}
    base = floats(3) if has_base else None
    Single("ml.TreeEnsembleClassifier", rows(dtype), base_values=base, outputs=2, **how).agrees()


@crossed(
    model=[("NONE", "chances"), ("NONE", "margins"), ("LOGISTIC", "margins")],
    kind=["strings", "numbers"],
    base=[None, [-0.1]],
)
def test_a_two_class_forest_with_one_score(model, kind, base):
    weights = floats if model[1] == "margins" else lambda count: (positives(count) - 0.5) / 3
    how = forest("class", [0], weights) | labels(2, kind) | {"post_transform": model[0]}
    Single("ml.TreeEnsembleClassifier", rows("f4"), base_values=base, outputs=2, **how).agrees()


@crossed(
    count=[2, 3],
    transform=["NONE", "LOGISTIC", "SOFTMAX"],
    kind=["strings", "numbers"],
    shape=[(9, 4), (4,)],
)
def test_linear_models(count, transform, kind, shape):
    how = {"coefficients": floats(count * 4), "intercepts": floats(count)}
    how["post_transform"] = transform
    names = labels(count, kind, "ints")
    Single("ml.LinearClassifier", floats(*shape), outputs=2, **how, **names).agrees()
    Single("ml.LinearRegressor", floats(*shape), targets=count, **how).agrees()


@crossed(kernel=["LINEAR", "POLY", "RBF", "SIGMOID"], count=[2, 3, 4], variant=[0, 1])
def test_support_vector_machines(kernel, count, variant):
    x, sizes, pairs = floats(20, 4), [2, 3, 1, 2][:count], count * (count - 1) // 2
    how = {"kernel_type": kernel, "kernel_params": [0.3, 0.5, 3.0]}
    how["support_vectors"] = floats(sum(sizes) * 4)
    weights = {"coefficients": floats(sum(sizes)), "rho": floats(1), "n_supports": sum(sizes)}
    Single("ml.SVMRegressor", x, one_class=variant, **weights, **how).agrees()
    how |= {"coefficients": floats(sum(sizes) * (count - 1)), "rho": floats(pairs)}
    how |= {"prob_a": -positives(pairs), "prob_b": floats(pairs)} if variant else {}
    how |= labels(count, "numbers", "ints")
    Single("ml.SVMClassifier", x, vectors_per_class=sizes, outputs=2, **how).agrees()


@crossed(dtype=["f4", "f8", "i8"], shape=[(5, 3), (3,)])
def test_feature_operators(dtype, shape):
    x = integers(-3, 3, *shape).astype(dtype)
    Single("ml.Scaler", x, offset=floats(3), scale=floats(3)).agrees()
    Single("ml.Scaler", x, offset=floats(1), scale=floats(1)).agrees()
    for norm in ("MAX", "L1", "L2"):
        Single("ml.Normalizer", x, norm=norm).agrees()
    Single("ml.ArrayFeatureExtractor", x, [[2], [0]]).agrees()
    Single("ml.FeatureVectorizer", x, x, inputdimensions=[2, 4]).agrees()
    Single("ml.OneHotEncoder", x, cats_int64s=[2, -1, 0]).agrees()
    x = x.astype("f4")
    Single("ml.Binarizer", x, threshold=1.0).agrees()
    Single("ml.ZipMap", x, classlabels_int64s=[5, 1, 3]).agrees()
    Single("ml.ZipMap", x, classlabels_strings=["b", "c", "a"]).agrees()
    x[x == 1] = np.nan
    Single("ml.Imputer", x, imputed_value_floats=floats(3), replaced_value_float=np.nan).agrees()


KEYS = {"strings": ["a", "", "é"], "int64s": [4, -1, 2**40], "floats": [0.5, np.nan, 2.0]}


@crossed(keys=KEYS, values=KEYS, has_default=[False, True])
def test_label_encoder(keys, values, has_default):
    dtype, other = {"strings": (object, "z"), "int64s": ("i8", 9), "floats": ("f4", 9)}[keys]
    how = {f"keys_{keys}": KEYS[keys], f"values_{values}": KEYS[values]}
    how[f"default_{values[:-1]}"] = KEYS[values][2] if has_default else None
    Single("ml.LabelEncoder", np.array([[*KEYS[keys], other]], dtype), version=4, **how).agrees()


def test_categories():
    words, how = np.array([["b", "z"], ["a", "b"]], object), {"cats_strings": ["a", "b"]}
    for x in (words, [1, 8, 0]):
        Single("ml.CategoryMapper", x, cats_int64s=[8, 1], **how).agrees()
        Single("ml.LabelEncoder", x, classes_strings=["a", "b"], version=1).agrees()
    Single("ml.OneHotEncoder", words, **how).agrees()
    Single("ml.OneHotEncoder", words, zeros=0, **how).is_refused()


@crossed(
    pattern=[
        {"tokenexp": "[a-zA-Z0-9_]+"},
        {"tokenexp": r"\b\w\w+\b"},
        {"tokenexp": r"\S+"},
        {"tokenexp": "a|ab|aba"},
        {"tokenexp": "(?i)t|the"},
        {"tokenexp": "a*"},
        {"tokenexp": "."},
        {"separators": [" ", ",", r"\-"]},
        {"separators": ["ab| ", "c+"]},
        {"separators": [""]},
    ],
    mark=[0, 1],
    shortest=[1, 2],
    texts=[TEXTS, TEXTS.reshape(2, 3), TEXTS[1:2], TEXTS[:0]],
    limit=200,
)
def test_tokenizer(pattern, mark, shortest, texts):
    if pattern in ({"tokenexp": "."}, {"separators": [""]}):
        shortest = 1
    Single("ms.Tokenizer", texts, mark=mark, mincharnum=shortest, pad_value="#", **pattern).agrees()


@pytest.mark.parametrize("pattern", [r"\p{L}+", "[[:alpha:]]+"])
def test_a_pattern_that_python_reads_differently_is_unsupported(pattern):
    single = Single("ms.Tokenizer", TEXTS, mark=0, mincharnum=1, pad_value="#", tokenexp=pattern)
    with pytest.raises(UnsupportedError, match="pattern"):
        single.reference()


@crossed(
    action=["NONE", "LOWER", "UPPER"],
    is_sensitive=[0, 1],
    stopwords=[None, ["the", "Cat"]],
    texts=[TEXTS, [["The", "the", "cat", "a the"]], ["the"]],
)
def test_string_normalizer(action, is_sensitive, stopwords, texts):
    how = {"case_change_action": action, "is_case_sensitive": is_sensitive, "stopwords": stopwords}
    Single("StringNormalizer", np.array(texts, object), locale="C.UTF-8", **how).agrees()


@crossed(
    mode=["TF", "IDF", "TFIDF"],
    lengths=[(1, 1), (1, 3), (2, 2)],
    skip=[0, 2],
    shape=[(12,), (3, 12), (2, 0)],
    is_text=[False, True],
)
def test_tf_idf_vectorizer(mode, lengths, skip, shape, is_text):
    x, pool = integers(0, 3, *shape), np.array([0, 2, 0, 1, 2, 2, 1, 0, 1])
    how = {"pool_int64s": pool}
    if is_text:
        x, how = x.astype(str).astype(object), {"pool_strings": pool.astype(str).tolist()}
    how |= {"min_gram_length": lengths[0], "max_gram_length": lengths[1], "max_skip_count": skip}
    how |= {"ngram_counts": [0, 2, 6], "ngram_indexes": [3, 0, 4, 1, 2], "weights": positives(5)}
    Single("TfIdfVectorizer", x, mode=mode, **how).agrees()


@crossed(positive=[0, 1], seed=[0, 42], x=[TEXTS, np.int32([0, -1, 7]), np.int64([2**40])])
def test_murmur_hash(positive, seed, x):
    Single("ms.MurmurHash3", x, positive=positive, seed=seed).agrees()


@crossed(delimiter=[None, " ", "ab"], maxsplit=[None, 1])
def test_string_split(delimiter, maxsplit):
    Single("StringSplit", TEXTS[:5], delimiter=delimiter, maxsplit=maxsplit, outputs=2).agrees()


@crossed(pattern=[r"\w+ .*", r"[\w ]*", "a|abab aab"])
def test_regex_full_match(pattern):
    Single("RegexFullMatch", TEXTS.reshape(2, 3), pattern=pattern).agrees()
