"""Read dimensions that are named by a formula, such as ``past_length + sequence_length``."""

import ast
import operator
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

_LONGEST_FORMULA = 200
_OPERATORS: dict[type[ast.AST], Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.floordiv,
    ast.FloorDiv: operator.floordiv,
}


@dataclass(frozen=True)
class Formula:
    """Arithmetic on two terms. A term is a number, a dimension's name or another formula."""

    left: "Term"
    combine: Callable[[int, int], int]
    right: "Term"


Term = int | str | Formula


def read_formula(text: str, dimensions: Collection[str]) -> Formula | None:
    """Return None if the text is a plain name, even one like ``batch-size``."""
    if len(text) > _LONGEST_FORMULA:
        return None
    try:
        term = _read_term(ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, ValueError):
        return None
    if not isinstance(term, Formula):
        return None
    if term.combine is operator.sub and not set(names_in(term)) <= set(dimensions):
        return None
    return term


def names_in(term: Term) -> list[str]:
    if isinstance(term, Formula):
        return names_in(term.left) + names_in(term.right)
    return [term] if isinstance(term, str) else []


def evaluate(term: Term, sizes: Mapping[str, int]) -> int:
    if isinstance(term, Formula):
        return term.combine(evaluate(term.left, sizes), evaluate(term.right, sizes))
    return sizes[term] if isinstance(term, str) else term


def solve(formula: Formula, result: int, name: str, sizes: Mapping[str, int]) -> int | None:
    """Find the size of one dimension for which a formula that grows with it gives ``result``."""
    low, high = 0, 2**32
    while low < high:
        middle = (low + high) // 2
        if evaluate(formula, {**sizes, name: middle}) < result:
            low = middle + 1
        else:
            high = middle
    return low if evaluate(formula, {**sizes, name: low}) == result else None


def _read_term(tree: ast.expr) -> Term:
    match tree:
        case ast.Name(id=name):
            return name
        case ast.Constant(value=int(number)):
            return number
        case ast.Call(func=ast.Name(id="floor"), args=[inner]):
            return _read_term(inner)
        case ast.BinOp(left=left, op=sign, right=right) if type(sign) in _OPERATORS:
            formula = Formula(_read_term(left), _OPERATORS[type(sign)], _read_term(right))
            is_by_number = isinstance(formula.right, int) and formula.right != 0
            if formula.combine is not operator.floordiv or is_by_number:
                return formula
    raise ValueError("not arithmetic on sizes")
