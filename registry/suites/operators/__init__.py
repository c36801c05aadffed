"""The ``operators`` suite: single operators, and the chains that optimisers rewrite."""

from collections.abc import Iterator

from registry.hooks.suites import Case
from registry.suites.operators import (
    convolutions,
    edges,
    elementwise,
    indexing,
    layouts,
    matrices,
    normalisations,
    quantised,
    reductions,
    resampling,
    sequences,
    simplifications,
)
from registry.suites.operators.assembly import assemble
from registry.suites.operators.families import Family

_MODULES = (
    *(elementwise, reductions, indexing, resampling, edges, sequences),
    *(matrices, convolutions, normalisations, layouts, simplifications, quantised),
)


def all_families() -> list[Family]:
    return [x for module in _MODULES for x in vars(module).values() if isinstance(x, Family)]


def cases() -> Iterator[Case]:
    sketches = (sketch for family in all_families() for sketch in family.sketches())
    return filter(None, map(assemble, sketches))
