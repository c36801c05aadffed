"""Shrink a list while something about it stays true."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

_T = TypeVar("_T")


def smallest_subset(items: Sequence[_T], holds: Callable[[list[_T]], bool]) -> list[_T]:
    """Return a minimal subset for which ``holds`` is true, as it must be for the whole list.

    Earlier items are preferred. It takes about log2(n) tries for each item in the answer.
    """
    needed: list[_T] = []
    rest = list(items)
    while rest and not (needed and holds(needed)):
        low, high = 1, len(rest)
        while low < high:
            middle = (low + high) // 2
            if holds([*rest[:middle], *needed]):
                high = middle
            else:
                low = middle + 1
        needed, rest = [rest[high - 1], *needed], rest[: high - 1]
    return needed


def removals(count: Callable[[], int]) -> Iterator[slice]:
    """Yield slices to try removing from a shrinking list: halves, quarters, and at last each item.

    Each pass goes from the end, so what is removed never moves what is yet to be tried.
    """
    size = count()
    while count() > 1:
        end = before = count()
        size = (min(size, before) + 1) // 2
        while end > 0 and count() > 1:
            end = min(end, count())
            yield slice(max(0, end - size), end)
            end -= size
        if size == 1 and count() == before:
            return
