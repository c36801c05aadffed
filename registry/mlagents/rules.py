"""The faults that a policy can have by itself, whichever agent and backend it is given."""

from collections.abc import Iterator, Mapping

from registry.mlagents.contract import Contract
from registry.mlagents.outputs import CONSTANTS, Outputs
from registry.mlagents.runtime import names
from registry.mlagents.runtime.inputs import Input, dtype_fault, shape_faults
from registry.mlagents.runtime.tensors import FLOATS, INTS
from registry.support.findings import Severity

Fault = tuple[str, Severity, str]
Inputs = Mapping[str, Input]

_SIZES = {names.CONTINUOUS: names.CONTINUOUS_SIZE, names.DISCRETE: names.BRANCH_SIZES}


def variants(outputs: Outputs, action: str) -> list[str]:
    """Return whichever the model has of an action output and its deterministic twin."""
    return list(filter(outputs.has, (action, names.DETERMINISTIC + action)))


def is_new_style(outputs: Outputs) -> bool:
    return any(variants(outputs, action) for action in _SIZES)


def is_deterministic(outputs: Outputs) -> bool:
    return any(outputs.has(names.DETERMINISTIC + action) for action in _SIZES)


def policy_faults(contract: Contract, inputs: Inputs, outputs: Outputs) -> Iterator[Fault]:
    yield from _missing_outputs(outputs)
    yield from _constants(contract, outputs)
    yield from _inputs(contract, inputs)
    yield from _output_dtypes(contract, outputs)
    yield from _output_widths(contract, outputs)
    yield from _masks(contract, inputs, outputs)
    yield from _memory(inputs, outputs)
    for name in contract.old_layout:
        yield (
            "policy-old-layout",
            "warning",
            f"{name} expects the old rank-2 layout, Barracuda's: any other backend that is fed "
            "[entities, features] as they are gives wrong actions",
        )
    if outputs.contradiction:
        yield "policy-contradiction", "error", f"nothing can run it: {outputs.contradiction}"
    elif outputs.problem:
        cause = f"its real outputs are unchecked, since it could not be run: {outputs.problem}"
        yield "policy-not-run", "warning", cause


def _missing_outputs(outputs: Outputs) -> Iterator[Fault]:
    needed = [names.VERSION, names.MEMORY_SIZE]
    needed += [size for action, size in _SIZES.items() if variants(outputs, action)]
    if not is_new_style(outputs):
        if outputs.has(names.DEPRECATED_ACTION):
            needed += [names.DEPRECATED_SIZE, names.IS_CONTINUOUS]
        elif outputs.listed.isdisjoint({*_SIZES, names.DEPRECATED_ACTION} - outputs.dtypes.keys()):
            yield "policy-missing-output", "error", "it has no action output, or only empty ones"
    for name in needed:
        if name not in outputs.listed:
            yield "policy-missing-output", "error", f"it has no output {name}"
    for action, size in _SIZES.items():
        twin, found = names.DETERMINISTIC + action, variants(outputs, action)
        if found == [twin] or (found == [action] and is_deterministic(outputs)):
            absent = action if found == [twin] else twin
            yield "policy-missing-output", "warning", f"it has {found[0]} but no {absent}"
        elif not found and is_new_style(outputs) and any(outputs.numbers(size) or ()):
            message = f"{size} is {outputs.numbers(size)}, but it has no {action}"
            yield "policy-missing-output", "error", message


def _constants(contract: Contract, outputs: Outputs) -> Iterator[Fault]:
    for name in CONSTANTS:
        if name not in outputs.values:
            continue
        values = outputs.numbers(name)
        is_list = name == names.BRANCH_SIZES
        if values is None or min(values, default=0) < 0 or not (is_list or len(values) == 1):
            found = outputs.values[name].reshape(-1)[:8].tolist()
            wanted = "whole numbers" if is_list else "one whole number"
            yield "policy-constant", "error", f"{name} is {found}, not {wanted} from 0 up"
    if contract.branches and 0 in contract.branches:
        message = f"{names.BRANCH_SIZES} is {contract.branches}: a branch has no action"
        yield "policy-constant", "error", message
    if contract.api not in (None, 2, 3):
        age = "old" if (contract.api or 0) < 2 else "new"
        yield "policy-api", "error", f"model API {contract.api} is too {age}: 2 and 3 are accepted"
    if contract.api == 2 and contract.memory > 0:
        yield (
            "policy-obsolete-memory",
            "error",
            "it is model API 2 with memory, which ML-Agents refuses from 2.0 on; train it again "
            "with mlagents 0.26 or later",
        )


def _inputs(contract: Contract, inputs: Inputs) -> Iterator[Fault]:
    for name, item in inputs.items():
        if item.role is None:
            yield "policy-unknown-input", "error", f"nothing in ML-Agents feeds its input {name}"
            continue
        if message := dtype_fault(item):
            yield "policy-dtype", "error", message
        for message in shape_faults(item):
            yield "policy-input-shape", "error", message
        if _is_for_other_api(item, contract.api):
            message = f"nothing feeds the input {name} in model API {contract.api}"
            yield "policy-unknown-input", "error", message
    shapes = [item.spec.shape for item in inputs.values() if item.is_observation]
    fixed = [shape[0] for shape in shapes if shape and isinstance(shape[0], int)]
    if fixed:
        message = f"its batch size is fixed at {fixed[0]}, so that many agents must ask at once"
        yield "policy-fixed-batch", "warning", message


def _is_for_other_api(item: Input, api: int | None) -> bool:
    """Return True for an observation that is named as only the other model API names them."""
    if item.role == names.OBSERVATION:
        return api == 2 and len(item.dims) != 3
    return api == 3 and item.is_observation


def _output_dtypes(contract: Contract, outputs: Outputs) -> Iterator[Fault]:
    floats = [*variants(outputs, names.CONTINUOUS), names.RECURRENT_OUT]
    if not is_new_style(outputs):
        floats.append(names.DEPRECATED_ACTION)
    wanted: dict[str, tuple[str, ...]] = dict.fromkeys(filter(outputs.has, floats), FLOATS)
    if contract.api in (2, 3):
        discrete = variants(outputs, names.DISCRETE)
        wanted |= dict.fromkeys(discrete, INTS if contract.api == 3 else FLOATS)
    for name, dtypes in wanted.items():
        found = outputs.dtypes[name]
        if found and found not in dtypes:
            message = f"the output {name} is {found}, not {' or '.join(dtypes)}"
            yield "policy-dtype", "error", message


def _output_widths(contract: Contract, outputs: Outputs) -> Iterator[Fault]:
    pairs = []
    for action, size in _SIZES.items():
        pairs += [(name, size) for name in variants(outputs, action)]
    for name, size in [*pairs, (names.DEPRECATED_ACTION, names.DEPRECATED_SIZE)]:
        width, sizes = outputs.width(name), outputs.numbers(size)
        if width is None or sizes is None or (size == names.BRANCH_SIZES and contract.api is None):
            continue
        by_branch = size == names.BRANCH_SIZES and contract.api != 2
        if width != (len(sizes) if by_branch else sum(sizes)):
            declared = f"the branches {sizes}" if by_branch else sum(sizes)
            message = f"{size} declares {declared}, but {name} is {width} wide"
            if name == names.DEPRECATED_ACTION and pairs:
                yield "policy-output-width", "warning", f"{message}; ML-Agents 1.6 and older use it"
            else:
                yield "policy-output-width", "error", message


def _masks(contract: Contract, inputs: Inputs, outputs: Outputs) -> Iterator[Fault]:
    width = _width(inputs, names.ACTION_MASKS)
    if contract.discrete and names.ACTION_MASKS not in inputs:
        message = f"it has discrete actions but no input {names.ACTION_MASKS}, so masks do nothing"
        yield "policy-mask", "warning", message
    # If the mask fits the real output, the constant is wrong, and that is reported already.
    real = outputs.width(names.DISCRETE) if contract.api == 2 else None
    if contract.discrete is not None and width not in (None, contract.discrete, real):
        message = f"{names.ACTION_MASKS} is {width} wide, for {contract.discrete} discrete actions"
        yield "policy-mask", "error", message
    width = _width(inputs, names.PREVIOUS_ACTION)
    if contract.branches is not None and width not in (None, len(contract.branches)):
        message = f"{names.PREVIOUS_ACTION} is {width} wide, for {len(contract.branches)} branches"
        yield "policy-previous-action", "error", message


def _memory(inputs: Inputs, outputs: Outputs) -> Iterator[Fault]:
    declared = outputs.number(names.MEMORY_SIZE)
    if declared is None or declared < 0:
        return
    widths = {
        names.RECURRENT_IN: _width(inputs, names.RECURRENT_IN),
        names.RECURRENT_OUT: outputs.width(names.RECURRENT_OUT),
    }
    absent = [name for name in widths if name not in inputs and name not in outputs.listed]
    faults = [f"it has no {name}" for name in absent if declared]
    for name, width in widths.items():
        if width not in (None, declared):
            faults.append(f"{name} is {width} wide")
    if faults:
        message = f"{names.MEMORY_SIZE} is {declared}, but {' and '.join(faults)}"
        lost = "" if declared else ", so in Unity the agent remembers nothing"
        yield "policy-memory", "error", message + lost


def _width(inputs: Inputs, name: str) -> int | None:
    shape = inputs[name].spec.shape if name in inputs else None
    if shape and len(shape) > 1 and isinstance(shape[-1], int):
        return shape[-1]
    return None
