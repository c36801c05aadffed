"""Read the words in the names of inputs and dimensions."""

import re


def has_word(name: str, words: str) -> bool:
    """Return True if a name like ``inputLengths:0`` has one of the spaced words, or its plural."""
    wanted = set(words.split())
    for word in re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name):
        if word.lower() in wanted or word.lower().removesuffix("s") in wanted:
            return True
    return False


def is_mask(name: str) -> bool:
    return "mask" in name.lower() and not has_word(name, "masked")


def is_cache(name: str) -> bool:
    return has_word(name, "past cache cached pkv")
