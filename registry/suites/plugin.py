"""Register the suites for operators. Their modules import onnx, so they load late."""

from collections.abc import Iterable

from registry.hooks import Case, Suite, hookimpl


@hookimpl
def registry_suites() -> list[Suite]:
    return [
        Suite(
            name="sampling",
            summary="The distributions of random operators",
            cases=_sampling_cases,
            cached=True,
        ),
        Suite(
            name="bernoulli",
            summary="The distribution of Bernoulli",
            cases=_bernoulli_cases,
            default=False,
            cached=True,
        ),
        Suite(
            name="operators",
            summary="Operators and the chains that optimisers rewrite, at their edges",
            cases=_operator_cases,
            default=False,
            cached=True,
        ),
    ]


def _sampling_cases() -> Iterable[Case]:
    from registry.suites import sampling

    return sampling.cases()


def _bernoulli_cases() -> Iterable[Case]:
    from registry.suites import sampling

    return sampling.bernoulli_cases()


def _operator_cases() -> Iterable[Case]:
    from registry.suites import operators

    return operators.cases()
