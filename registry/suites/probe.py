"""The smallest of cases. An environment that cannot run it is broken, and its failures void."""

from registry.hooks import Case, Suite


def _cases() -> list[Case]:
    import numpy as np

    from registry.models.building import build_model, node

    row = ("float32", [1, 2])
    model = build_model([node("Add", "x x", "y")], {"x": row}, {"y": row}, opset=9)
    x = np.array([[1, 2]], np.float32)
    arguments = {"inputs": {"x": x}}
    return [Case(name="add", models={"model": model}, arguments=arguments, expected={"y": x + x})]


PROBE = Suite(name="probe", cases=_cases, cached=True)
