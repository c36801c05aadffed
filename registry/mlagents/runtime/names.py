"""The tensor names of the ML-Agents contract, and the order of its sensors' names."""

import unicodedata
from functools import lru_cache

VECTOR_OBSERVATION = "vector_observation"
ACTION_MASKS = "action_masks"
RECURRENT_IN = "recurrent_in"
PREVIOUS_ACTION = "prev_action"
EPSILON = "epsilon"
BATCH_SIZE = "batch_size"
SEQUENCE_LENGTH = "sequence_length"

VERSION = "version_number"
MEMORY_SIZE = "memory_size"
CONTINUOUS = "continuous_actions"
DISCRETE = "discrete_actions"
CONTINUOUS_SIZE = "continuous_action_output_shape"
BRANCH_SIZES = "discrete_action_output_shape"
RECURRENT_OUT = "recurrent_out"
DEPRECATED_ACTION = "action"
DEPRECATED_SIZE = "action_output_shape"
IS_CONTINUOUS = "is_continuous_control"

# Prefixes.
OBSERVATION = "obs_"
VISUAL_OBSERVATION = "visual_observation_"
DETERMINISTIC = "deterministic_"

TF_SUFFIX = ":0"


def plain(name: str) -> str:
    """Return a tensor's name in the contract, without the suffix that tf2onnx adds."""
    return name.removesuffix(TF_SUFFIX)


def number(name: str, prefix: str) -> int | None:
    """Return the 2 of ``obs_2``, or None if the name is not the prefix and a number."""
    digits = name.removeprefix(prefix)
    plausible = digits != name and digits.isdecimal() and len(digits) <= 4
    return int(digits) if plausible and str(int(digits)) == digits else None


@lru_cache(maxsize=1024)
def name_order(name: str) -> tuple[tuple[tuple[int, str], ...], str, str]:
    """Return a key that sorts as .NET's invariant culture does.

    Punctuation comes first, then digits, then letters. Accents and case only break ties.
    """
    parts = unicodedata.normalize("NFD", name)
    plain = [char for char in parts.lower() if not unicodedata.combining(char)]
    ranks = tuple((2 if char.isalpha() else int(char.isdigit()), char) for char in plain)
    return ranks, parts.lower(), name.swapcase()
