"""Matrix products, and the neighbours that get folded into them."""

from registry.suites.operators.families import CHAIN, SHAPED, Graph, family
from registry.suites.operators.terms import (
    Attributes,
    Shape,
    Term,
    activation,
    batch_norm,
    cast,
    const,
    fed,
    op,
)

Pair = tuple[Shape, Shape]
_DTYPES = ["float32", "float16", "float64", "int32"]
_OPERANDS = [
    ((3, 4), (4, 5)),
    ((2, 3, 4), (4, 5)),
    ((4,), (4, 5)),
    ((3, 4), (4,)),
    ((4,), (4,)),
    ((2, 3, 4), (4,)),
    ((3, 4), (2, 4, 5)),
    ((2, 1, 3, 4), (3, 4, 5)),
    ((1, 4), (4, 1)),
    ((3, 0), (0, 5)),
    ((2, 3, 0), (0, 5)),
    ((2, 0, 4), (4, 5)),
    ((3, 4), (4, 0)),
    ((17, 33), (33, 19)),
]


@family("matmul/{shapes}", shapes=_OPERANDS, form=["plain", "fed+dynamic"])
def matmul(shapes: Pair) -> Graph:
    return fed(shapes[0]) @ const(shapes[1])


@family("matmul/{dtype}", dtype=[*_DTYPES[1:], "int64"], depth=[4, 0])
def typed_matmul(dtype: str, depth: int) -> Graph:
    x = fed((3, depth), dtype, "large" if dtype == "int64" else "mixed")
    return x @ fed((depth, 2), dtype)


@family(
    "gemm/{attributes}",
    attributes=[{}, {"transA": 1}, {"transB": 1, "alpha": 0.5, "beta": -2.0}, {"beta": 0.0}],
    bias=[(4,), None, (), (4, 1), (4, 4)],
    depth=[3, 0],
    dtype=_DTYPES[:2],
    form=["plain", "fed"],
)
def gemm(attributes: Attributes, bias: Shape | None, depth: int, dtype: str) -> Graph:
    a = fed((depth, 4) if "transA" in attributes else (4, depth), dtype)
    b = const((4, depth) if "transB" in attributes else (depth, 4), dtype)
    return op.Gemm(a, b, C=None if bias is None else const(bias, dtype), **attributes)


@family(
    "matmul-add/{shape}",
    shape=[(4, 4), (2, 4, 4), (4,), (1, 1, 4, 4)],
    bias=[(4,), (), (1,), (1, 4), (4, 1), (4, 4), (2, 1, 4), (1, 1, 1, 1, 4)],
    dtype=_DTYPES,
    opset=[13, 11],
    form=CHAIN,
)
def matmul_add(shape: Shape, bias: Shape, dtype: str) -> Graph:
    return fed(shape, dtype) @ const((4, 4), dtype) + const(bias, dtype)


@family("add-matmul/{shapes}", shapes=_OPERANDS[2:13])
def bias_first(shapes: Pair) -> Graph:
    left, right = shapes
    bias = right[-1:] if len(right) > 1 else (1,)
    return const(bias) + fed(left) @ const(right)


@family(
    "matmul-add-{name}/{shape}",
    name=["Relu", "LeakyRelu", "Sigmoid"],
    shape=[(3, 4), (2, 3, 4)],
    form=["plain", "exposed"],
)
def dense_layer(name: str, shape: Shape) -> Graph:
    return activation(name, fed(shape) @ const((4, 5)) + const((5,)))


@family(
    "gemm-{name}/fused",
    name=[
        "Relu",
        "LeakyRelu",
        "Tanh",
        "HardSigmoid",
        "Elu",
        "Selu",
        "Softplus",
        "ThresholdedRelu",
        "Clip",
    ],
    dtype=_DTYPES[:3],
    form=["inner"],
)
def gemm_activation(name: str, dtype: str) -> Graph:
    a, b, c = fed((3, 4), dtype, "small"), const((4, 5), dtype), const((5,), dtype)
    return activation(name, op.Gemm(a, b, c, alpha=0.5))


@family(
    "gemm-{name}/{addend}",
    name=["Sum", "Add"],
    addend=[(3, 5), (5,), (2, 3, 5)],
    how=[{}, {"beta": 0.5}, {"C": 2}],
    form=["plain", "exposed"],
)
def gemm_sum(name: str, addend: Shape, how: Attributes) -> Graph:
    return op[name](op.Gemm(fed((3, 4)), const((4, 5)), **how), fed(addend))


@family(
    "transpose-{name}/{place}+perm={perm}",
    name=["Gemm", "MatMul-Add"],
    place=["a", "b", "ab", "c", "y"],
    perm=[[1, 0], [0, 1], None],
    form=["plain", "shared"],
)
def transposed_gemm(name: str, place: str, perm: list[int] | None) -> Graph:
    def turned(role: str, x: Term) -> Term:
        return op.Transpose(x, perm=perm) if role in place else x

    a, b, c = (turned(role, fed((4, 4))) for role in "abc")
    return turned("y", op.Gemm(a, b, c, transB=1) if name == "Gemm" else a @ b + c)


@family(
    "transpose-matmul/{side}+perm={perm}",
    side=["left", "right"],
    perm=[[1, 0], [0, 2, 1], [1, 0, 2], [1, 2, 0], [0, 2, 1, 3], [1, 2, 0, 3]],
    other=[(3, 3), (3,), (3, 3, 3)],
    form=["plain", "dynamic", "exposed"],
)
def transposed_matmul(side: str, perm: list[int], other: Shape) -> Graph:
    turned = op.Transpose(fed((3,) * len(perm)), perm=perm)
    return turned @ const(other) if side == "left" else fed(other) @ turned


@family(
    "transpose-cast-matmul/perm={perm}",
    perm=[[1, 0], [0, 2, 1], [1, 0, 2]],
    dtypes=[["float16", "float32"], ["int32", "float32"], ["float32", "float16"]],
    form=CHAIN[:5],
)
def cast_between(perm: list[int], dtypes: list[str]) -> Graph:
    turned = op.Transpose(fed((3,) * len(perm), dtypes[0]), perm=perm)
    return cast(turned, dtypes[1]) @ const((3, 4), dtypes[1])


@family(
    "{name}-matmul/scale-{place}",
    name=["Mul", "Div", "Inverse"],
    place=["a", "b", "y"],
    scale=[(), (1,), (1, 1, 1), (4,), (4, 1)],
    dtype=["float32", "int32"],
    form=["plain", "exposed"],
)
def scaled(name: str, place: str, scale: Shape, dtype: str) -> Graph:
    def apply(role: str, x: Term) -> Term:
        if role != place:
            return x
        factor = const(scale, dtype, "positive")
        return factor / x if name == "Inverse" else op[name](x, factor)

    a, b = fed((4, 4), dtype, "positive"), const((4, 4), dtype, "positive")
    return apply("y", apply("a", a) @ apply("b", b))


@family(
    "matmul-batchnormalization/{shape}",
    shape=[(3, 4), (3, 3, 4), (3, 3, 3, 4)],
    between=[None, "Reshape", "Transpose"],
    epsilon=[None, 0.5],
    form=CHAIN,
)
def matmul_batch_norm(shape: Shape, between: str | None, epsilon: float | None) -> Graph:
    y = fed(shape) @ const((4, 3))
    if between == "Reshape":
        y = op.Reshape(y, [-1, 3])
    elif between == "Transpose":
        y = op.Transpose(y, perm=[1, 0, *range(2, len(shape))])
    return batch_norm(y, 3, epsilon=epsilon)


@family(
    "einsum/{equation}",
    equation=[
        *("ij,jk->ik", "ij,kj", "bij,bjk->bki", "ii->i", "ii", "ij->", "ij->ji", "ji", "i,j->ij"),
        *("i,i->", "...ij,...jk->...ik", "ij,jk,kl->li", "ijk,ik->j", "iji->ij", "ij,ij->ij"),
    ],
    size=[3, 1, 0],
    form=SHAPED[::-1],
)
def einsum(equation: str, size: int) -> Graph:
    if size != 3 and "j" not in equation:
        return None
    operands = equation.partition("->")[0].replace("...", "b").split(",")
    shapes = [tuple(size if axis == "j" else 3 for axis in axes) for axes in operands]
    return op.Einsum(*map(fed, shapes), equation=equation)


@family("det/{shape}", shape=[(3, 3), (2, 2, 2), (1, 1)])
def determinant(shape: Shape) -> Graph:
    return op.Det(fed(shape))


@family(
    "matmul-softmax-matmul/attention",
    mask=[(2, 1, 1, 4), (4, 4), (2, 2, 4, 4), None],
    axis=[-1, 2],
    form=CHAIN[:4],
)
def attention(mask: Shape | None, axis: int) -> Graph:
    q, k, v = (fed((2, 2, 4, 8), values="small") for _ in range(3))
    scores = q @ op.Transpose(k, perm=[0, 1, 3, 2]) / 2
    return op.Softmax(scores if mask is None else scores + fed(mask), axis=axis) @ v


@family(
    "attention/is_causal={causal}",
    causal=[0, 1],
    heads=[4, 1],
    mask=[None, "float32"],
    scale=[None, 0.25],
)
def attention_operator(causal: int, heads: int, mask: str | None, scale: float | None) -> Graph:
    q, k, v = (fed((2, count, 3, 8), values="small") for count in (4, heads, heads))
    return op.Attention(
        q, k, v, attn_mask=mask and fed((3, 3), mask), is_causal=causal, scale=scale
    )
