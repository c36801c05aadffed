"""Turn a function that writes a graph, and tables of its arguments, into many named graphs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from string import Formatter
from typing import Any

from registry.suites.operators.terms import Term

Graph = Term | list[Term] | None
"""A graph's outputs; None where the arguments make no sense together."""

# Every release that can be checked reads this opset, so an older one is asked for by name.
BASE_OPSET = 13
# The forms that trip optimisers up, for any graph of several nodes.
CHAIN = ["plain", "inner", "dynamic", "exposed", "shared", "fed"]
SHAPED = ["plain", "dynamic"]


@dataclass(frozen=True)
class Sketch:
    name: str
    outputs: list[Term]
    form: str
    opset: int
    """The lowest opset to try."""
    atol: float


@dataclass(frozen=True)
class Family:
    title: str
    write: Callable[..., Graph]
    tables: Mapping[str, Sequence[Any]]
    atol: float

    def sketches(self) -> Iterator[Sketch]:
        for name, arguments in self._rows():
            form, opset = arguments.pop("form", "plain"), arguments.pop("opset", BASE_OPSET)
            graph = self.write(**arguments)
            if graph is not None:
                outputs = graph if isinstance(graph, list) else [graph]
                yield Sketch(name.lower(), outputs, form, opset, self.atol)

    def _rows(self) -> Iterator[tuple[str, dict[str, Any]]]:
        crossed = [key for _, key, _, _ in Formatter().parse(self.title) if key]
        usual = {key: table[0] for key, table in self.tables.items() if key not in crossed}
        for values in product(*(self.tables[key] for key in crossed)):
            row = dict(zip(crossed, values, strict=True))
            title = self.title.format_map({key: _label(value) for key, value in row.items()})
            yield title, row | usual
            for key in usual:
                for value in self.tables[key][1:]:
                    needs_no_key = key == "form" or (isinstance(value, dict) and value)
                    change = _label(value) if needs_no_key else f"{key}={_label(value)}"
                    yield f"{title}/{change}", row | usual | {key: value}


def family(
    title: str, *, atol: float = 0, **tables: Sequence[Any]
) -> Callable[[Callable[..., Graph]], Family]:
    """Make a family from a function and tables of its arguments.

    Tables named in the title are crossed. The others vary one at a time, from their first row.
    The tables ``form`` (see ``assembly.py``) and ``opset`` are not passed to the function.
    """
    return lambda write: Family(title, write, tables, atol)


def _label(value: Any) -> str:
    if isinstance(value, dict):
        return "+".join(f"{key}={_label(item)}" for key, item in value.items()) or "default"
    if isinstance(value, tuple) and all(isinstance(size, int) for size in value):
        return "x".join(map(str, value)) or "scalar"
    if isinstance(value, (list, tuple)):
        return "_".join(map(_label, value)) or "empty"
    return str(value).replace("->", "-to-").replace(",", "_")
