"""Operators that work on each element alone."""

from typing import Any

from registry.suites.operators.families import Graph, family
from registry.suites.operators.terms import Numbers, Shape, activation, cast, const, fed, op

# Long enough for a vectorised loop and its tail.
ROW = (2, 19)
DOMAINS = {
    **dict.fromkeys(["Log", "Sqrt"], "positive"),
    **dict.fromkeys(["Acos", "Asin", "Atanh", "Tan"], "small"),
    "Acosh": "above-one",
    "Reciprocal": "nonzero",
}
_IEEE = ["Abs", "Neg", "Ceil", "Floor", "Round", "Exp", "Erf", "Sigmoid", "Tanh", "IsNaN", "IsInf"]
ACTIVATIONS = [
    *("Relu", "LeakyRelu", "Clip", "Elu", "Selu", "Celu", "ThresholdedRelu", "HardSigmoid"),
    *("HardSwish", "Softplus", "Softsign", "Gelu", "Mish"),
]
UNARY = [
    *_IEEE,
    *ACTIVATIONS,
    *DOMAINS,
    "Sign",
    "Shrink",
    "Sin",
    "Cos",
    "Atan",
    "Sinh",
    "Cosh",
    "Asinh",
]
_ARITHMETIC = ["Add", "Sub", "Mul", "Div"]
_COMPARISONS = ["Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual"]
_BROADCASTS = [(ROW, ROW), (ROW, ()), ((), ROW), ((2, 1, 3), (4, 1)), ((3,), (1, 1, 1))]


@family("{name}/unary", name=UNARY, dtype=["float32", "float16", "float64"])
def unary(name: str, dtype: str) -> Graph:
    return activation(name, fed(ROW, dtype, DOMAINS.get(name, "mixed")))


@family("{name}/nan", name=[*_IEEE, "Log", "Sqrt", "Reciprocal", "Sin", "Softplus", "LeakyRelu"])
def unary_of_nan(name: str) -> Graph:
    return activation(name, fed(ROW, values="nan"))


@family("{name}/far-from-zero", name=["Sigmoid", "Tanh", "Erf", "Sin", "Cos", *ACTIVATIONS])
def saturating(name: str) -> Graph:
    return activation(name, fed(ROW, values="wide"))


@family("{name}/infinite", name=["Relu", "Clip", "Sign", "HardSigmoid", "Elu", "Atan"])
def unary_of_infinity(name: str) -> Graph:
    return activation(name, fed(ROW, values="infinite"))


@family("round/halves", dtype=["float32", "float16", "float64"])
def round_to_even(dtype: str) -> Graph:
    return op.Round(fed(ROW, dtype, "halves"))


@family(
    "{name}/{numbers}",
    name=["Abs", "Neg", "Sign", "Relu", "Clip", "BitwiseNot"],
    numbers=[("int8", "mixed"), ("int32", "large"), ("int64", "mixed"), ("int64", "large")],
)
def unary_of_integers(name: str, numbers: Numbers) -> Graph:
    return activation(name, fed(ROW, *numbers))


@family(
    "{name}/binary",
    name=[*_ARITHMETIC, "Max", "Min", "Equal", "Less", "GreaterOrEqual", "Sum", "Mean"],
    shapes=_BROADCASTS,
    dtype=["float32", "float16", "float64", "int32", "int64"],
    second=["fed", "constant"],
)
def binary(name: str, shapes: tuple[Shape, Shape], dtype: str, second: str) -> Graph:
    make = fed if second == "fed" else const
    return op[name](fed(shapes[0], dtype), make(shapes[1], dtype, "nonzero"))


@family(
    "{name}/{numbers}",
    name=["Max", "Min", *_COMPARISONS],
    numbers=[("int64", "large"), ("int32", "large"), ("uint8", "limits"), ("float32", "infinite")],
)
def ordering(name: str, numbers: Numbers) -> Graph:
    return op[name](fed(ROW, *numbers), fed(ROW, *numbers))


@family(
    "{name}/{dtype}-large-by-{shape}",
    name=[*_ARITHMETIC, "Mod", "Max", "Min"],
    dtype=["int64", "int32"],
    shape=[(), ROW],
)
def large_by_small(name: str, dtype: str, shape: Shape) -> Graph:
    return op[name](fed(ROW, dtype, "large"), const(shape, dtype, [3, 7, 2]))


@family("{name}/nan", name=[*_ARITHMETIC, *_COMPARISONS], dtype=["float32", "float16"])
def binary_of_nan(name: str, dtype: str) -> Graph:
    return op[name](fed(ROW, dtype, "nan"), fed(ROW, dtype, "nan"))


@family("{name}/{dtype}", name=_ARITHMETIC, dtype=["int8", "uint8", "int16", "uint64"])
def narrow(name: str, dtype: str) -> Graph:
    return op[name](fed(ROW, dtype, [9, 11, 10, 7]), fed(ROW, dtype, [2, 3, 7]))


@family(
    "{name}/operands={shapes}",
    name=["Max", "Min", "Sum", "Mean"],
    shapes=[[ROW], [(3,), (2, 1), (4, 1, 1)]],
)
def variadic(name: str, shapes: list[Shape]) -> Graph:
    return op[name](*map(fed, shapes))


@family(
    "mod/{dtype}+fmod={fmod}", dtype=["int32", "int64", "int8", "float32", "float16"], fmod=[0, 1]
)
def modulo(dtype: str, fmod: int) -> Graph:
    if dtype.startswith("float") and not fmod:
        return None
    return op.Mod(fed(ROW, dtype), fed(ROW, dtype, "nonzero"), fmod=fmod)


@family(
    "pow/exponent={exponent}",
    exponent=[2, 3, 0, 1, -1, 0.5, -0.5],
    dtype=["float32", "float16"],
    shape=[(), (1, 1, 1)],
)
def power(exponent: float, dtype: str, shape: Shape) -> Graph:
    base = fed(ROW, dtype, "nonzero" if exponent == int(exponent) else "positive")
    return op.Pow(base, const(shape, dtype, exponent))


@family("pow/{base}-by-{power}", base=["float32", "int32", "int64"], power=["int64", "int32"])
def mixed_power(base: str, power: str) -> Graph:
    return op.Pow(fed(ROW, base), fed(ROW, power, [0, 1, 2, 3, 4]))


@family("pow/int64-large", exponent=[2, 3])
def large_power(exponent: int) -> Graph:
    return op.Pow(fed((4,), "int64", [2**20 + 1, -(2**18) - 3, 50001, 3]), exponent)


@family("{name}/bool", name=["And", "Or", "Xor", "Equal"], shapes=_BROADCASTS[:4])
def logical(name: str, shapes: tuple[Shape, Shape]) -> Graph:
    return op[name](*(fed(shape, "bool") for shape in shapes))


@family(
    "{name}/{dtype}",
    name=["BitwiseAnd", "BitwiseOr", "BitwiseXor"],
    dtype=["uint8", "int32", "int64"],
)
def bitwise(name: str, dtype: str) -> Graph:
    return op[name](fed(ROW, dtype, "limits"), fed((19,), dtype, "limits"))


@family(
    "bitshift/{direction}-{dtype}", direction=["LEFT", "RIGHT"], dtype=["uint8", "uint32", "uint64"]
)
def shift(direction: str, dtype: str) -> Graph:
    return op.BitShift(fed(ROW, dtype), fed(ROW, dtype, [0, 1, 3]), direction=direction)


@family(
    "clip/{bounds}",
    bounds=[{"min": 0}, {"max": 1}, {}, {"min": 2, "max": -1}, {"min": 0, "max": 6}],
    numbers=[("float32", "wide"), ("float16", "wide"), ("int64", "large"), ("int32", "large")],
    form=["plain", "fed"],
)
def clip(bounds: dict[str, int], numbers: Numbers) -> Graph:
    return op.Clip(fed(ROW, *numbers), **bounds)


@family(
    "prelu/slope={slope}",
    slope=[(), (1,), (3,), (3, 1, 1), (1, 3, 1, 1), (3, 1)],
    form=["plain", "fed"],
)
def prelu(slope: Shape) -> Graph:
    return op.PRelu(fed((2, 3, 3, 3)), const(slope))


@family(
    "where/select",
    shapes=[[ROW] * 3, [(), ROW, ROW], [ROW, (), ()], [(2, 1, 1), (3, 1), (4,)]],
    numbers=[
        ("float32", "mixed"),
        ("float32", "nan"),
        ("float16", "mixed"),
        ("int64", "large"),
        ("uint8", "limits"),
    ],
)
def where(shapes: list[Shape], numbers: Numbers) -> Graph:
    return op.Where(fed(shapes[0], "bool"), *(fed(shape, *numbers) for shape in shapes[1:]))


_CASTS = ["float32", "float16", "float64", "int8", "uint8", "int32", "int64", "bool"]


@family("cast/{source}-to-{target}", source=_CASTS, target=_CASTS)
def convert(source: str, target: str) -> Graph:
    if source == target:
        return None
    if "int" in source:
        return cast(fed(ROW, source, "large" if source == "int64" else "limits"), target)
    # A float that an integer cannot hold has no defined result.
    values: Any = {"uint8": "positive", "bool": "nan", "float16": "nan"}.get(target, "mixed")
    return cast(fed(ROW, source, values), target)


@family("isinf/{attributes}", attributes=[{"detect_negative": 0}, {"detect_positive": 0}])
def one_sided_infinity(attributes: dict[str, int]) -> Graph:
    return op.IsInf(fed(ROW, values="nan"), **attributes)


@family("gelu/tanh", dtype=["float32", "float16"])
def approximate_gelu(dtype: str) -> Graph:
    return op.Gelu(fed(ROW, dtype), approximate="tanh")
