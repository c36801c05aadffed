"""The ``operators`` suite: single operators, and the chains that optimisers rewrite.

To add cases, write a family in one of the modules below. A family is a function that builds a
graph, with tables of its arguments. ``families.family`` says how the tables are combined::

    @family("relu-{name}/rows", name=["Softmax", "Neg"], shape=[(2, 3), (0, 3)], form=CHAIN)
    def after_relu(name: str, shape: Shape) -> Graph:
        return op[name](op.Relu(fed(shape)))

A case's name seeds its values. Its graph gets the lowest opset that it needs, counting from 13. For
an operator that has changed between opsets, add a table such as ``opset=[13, 11, 18]``. Include
near misses that an optimiser must not fuse, and leave out inputs for which ONNX defines no result.
"""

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
    families = []
    for module in _MODULES:
        families += [value for value in vars(module).values() if isinstance(value, Family)]
    return families


def cases() -> Iterator[Case]:
    for family in all_families():
        yield from filter(None, map(assemble, family.sketches()))
