"""Registers the bundled suites. Each is the ``cases`` function of the module of its name."""

from collections.abc import Callable, Iterable
from importlib import import_module

from registry.hooks import Case, Suite, hookimpl

_SUMMARIES = {
    "tensors": "Typed tensors and their shapes",
    "writers": "The observation writer and the sensors",
    "generators": "What fills a policy's inputs",
    "appliers": "What turns a policy's outputs into actions and memories",
    "policies": "Whole episodes through small policies",
    "sampling": "The distributions of random operators",
    "operators": "Operators and the chains that optimisers rewrite, at their edges",
}
_OPT_IN = {"operators"}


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
        return list(import_module(f"registry.suites.{name}").cases())

    return build
