"""Keep what is worked out from weights alone, so that a repeated run need not do it again."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

# Unpacked 4-bit weights are eight times their size. Past this, each run unpacks them again.
BUDGET_BYTES = 2 * 2**30


class Cache:
    def __init__(self) -> None:
        self._constants: dict[int, Any] = {}
        self._results: dict[tuple[Any, ...], Any] = {}
        self._bytes_left = BUDGET_BYTES

    def clear(self) -> None:
        self._constants.clear()
        self._results.clear()
        self._bytes_left = BUDGET_BYTES

    def add_constant(self, value: Any) -> None:
        """Note that an array never changes. Holding it keeps its id from being used again."""
        if isinstance(value, np.ndarray):
            value.flags.writeable = False
            self._constants[id(value)] = value

    def reserve(self, values: Iterable[Any]) -> bool:
        """Count new arrays against the budget, and return False if they do not fit."""
        size = sum(getattr(value, "nbytes", 0) for value in values)
        if size > self._bytes_left:
            return False
        self._bytes_left -= size
        return True

    def __call__(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call a function, or reuse its result if every array that it is given is a constant."""
        parts: list[Any] = [function]
        for argument in arguments:
            if not isinstance(argument, np.ndarray):
                parts.append(argument)
            elif id(argument) in self._constants:
                parts.append(("array", id(argument)))
            else:
                return function(*arguments)
        key = tuple(parts)
        if key in self._results:
            return self._results[key]
        result = function(*arguments)
        if self.reserve([result]):
            self._results[key] = result
            self.add_constant(result)
        return result
