"""Recurrent layers, control flow, sequences and signals."""

from onnx.parser import parse_graph

from registry.suites.operators.families import SHAPED, Graph, family
from registry.suites.operators.terms import Attributes, Shape, const, fed, op

_GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


@family(
    "{name}/direction={direction}",
    name=list(_GATES),
    direction=["forward", "reverse", "bidirectional"],
    shape=[(3, 2, 4), (1, 1, 4)],
    given=["all", "weights"],
    form=[*SHAPED, "fed"],
)
def recurrent(name: str, direction: str, shape: Shape, given: str, **options: int) -> Graph:
    hidden = 5
    ways = 2 if direction == "bidirectional" else 1
    rows = hidden * _GATES[name]
    states = ["initial_h", "initial_c"] if name == "LSTM" else ["initial_h"]
    extras = {state: fed((ways, shape[1], hidden), values="small") for state in states}
    extras["B"] = const((ways, 2 * rows), values="small")
    return op[name](
        fed(shape, values="small"),
        *(const((ways, rows, size), values="small") for size in (shape[2], hidden)),
        direction=direction,
        hidden_size=hidden,
        outputs=1 + len(states),
        **(extras if given == "all" else {}),
        **options,
    )


@family("{name}/edge=no-rows", name=list(_GATES), form=["dynamic"])
def empty_batch(name: str) -> Graph:
    return recurrent.write(name, "forward", (3, 0, 4), "weights")


@family("gru/linear_before_reset", given=["all", "weights"])
def late_reset(given: str) -> Graph:
    return recurrent.write("GRU", "forward", (3, 2, 4), given, linear_before_reset=1)


@family(
    "if/condition={condition}", condition=[True, False], form=["plain", "folded", "folded+inner"]
)
def choice(condition: bool) -> Graph:
    branches = {
        f"{name}_branch": parse_graph(
            f"{name} () => (float[2] y) <float[2] c = {{{numbers}}}> {{ y = Neg(c) }}"
        )
        for name, numbers in {"then": "1, 2", "else": "3, 4"}.items()
    }
    return op.If(fed((), "bool", condition), **branches) + fed((2,))


@family("loop/trips={trips}", trips=[3, 1], stop=[9, 1], form=["plain", "fed"])
def loop(trips: int, stop: int) -> Graph:
    body = parse_graph(f"""
        body (int64 i, bool going, float[2] x) => (bool again, float[2] y, float[2] seen) {{
            stop = Constant <value = int64 {{{stop}}}> ()
            again = Less(i, stop)
            y = Add(x, x)
            seen = Neg(x)
        }}""")
    return op.Loop(trips, True, fed((2,)), body=body, outputs=2)


@family("scan/sums", form=SHAPED)
def scan() -> Graph:
    body = parse_graph("""
        body (float[2] total, float[2] x) => (float[2] sum, float[2] seen) {
            sum = Add(total, x)
            seen = Neg(sum)
        }""")
    return op.Scan(fed((2,)), fed((3, 2)), body=body, num_scan_inputs=1, outputs=2)


@family(
    "splittosequence/{how}",
    how=[{}, {"keepdims": 0}, {"split": 2}, {"split": [1, 4]}],
    then=["SequenceAt", "ConcatFromSequence"],
)
def pieces(how: Attributes, then: str) -> Graph:
    parts = op.SplitToSequence(fed((2, 5)), axis=1, **how)
    return op.SequenceAt(parts, -1) if then == "SequenceAt" else op[then](parts, axis=-1)


@family("sequenceinsert/position={position}", position=[None, 0, -1], new_axis=[0, 1])
def insert(position: int | None, new_axis: int) -> Graph:
    parts = op.SequenceConstruct(fed((2, 3)), fed((2, 3)))
    longer = op.SequenceInsert(parts, fed((2, 3)), position=position)
    return op.ConcatFromSequence(longer, axis=0, new_axis=new_axis)


@family(
    "dft/length={length}",
    length=[8, 5],
    how=[{}, {"onesided": 1}, {"inverse": 1}],
    opset=[17, 20],
    atol=1e-3,
)
def fourier(length: int, how: Attributes) -> Graph:
    return op.DFT(fed((2, length, 2 if "inverse" in how else 1)), axis=1, **how)


@family("stft/frame={frame}", frame=[8, 6], atol=1e-3)
def short_fourier(frame: int) -> Graph:
    return op.STFT(fed((2, 20, 1)), 4, const((frame,), values="positive"), frame)
