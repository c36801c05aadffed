"""Registers the bundled suites. Their modules import onnx, so they load late."""

from collections.abc import Callable, Iterable

from registry.hooks import Case, Suite, hookimpl
from registry.runtime.references import resolve

_SUMMARIES = {
    "tensors": "Typed tensors and their shapes",
    "writers": "The observation writer and the sensors",
    "generators": "What fills a policy's inputs",
    "appliers": "What turns a policy's outputs into actions and memories",
    "policies": "Whole episodes through small policies",
    "sampling": "The distributions of random operators",
    "bernoulli": "The distribution of Bernoulli",
    "operators": "Operators and the chains that optimisers rewrite, at their edges",
}
_BUILDERS = {"bernoulli": "sampling:bernoulli_cases"}
_OPT_IN = {"bernoulli", "operators"}


@hookimpl
def registry_suites() -> list[Suite]:
    return [
        Suite(
            name=name, summary=summary, cases=_cases(name), default=name not in _OPT_IN, cached=True
        )
        for name, summary in _SUMMARIES.items()
    ]


def _cases(name: str) -> Callable[[], Iterable[Case]]:
    def build() -> Iterable[Case]:
        return list(resolve(f"registry.suites.{_BUILDERS.get(name, f'{name}:cases')}")())

    return build
