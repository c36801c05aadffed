"""Register the suites for the ML-Agents runtime. Their modules import onnx, so they load late."""

from collections.abc import Callable, Iterable
from importlib import import_module

from registry.hooks import Case, Suite, hookimpl

_SUMMARIES = {
    "tensors": "Typed tensors and their shapes",
    "writers": "The observation writer and the sensors",
    "generators": "What fills a policy's inputs",
    "appliers": "What turns a policy's outputs into actions and memories",
    "policies": "Whole episodes through small policies",
}


@hookimpl
def registry_suites() -> list[Suite]:
    return [
        Suite(name=name, summary=summary, cases=_builder(name), cached=True)
        for name, summary in _SUMMARIES.items()
    ]


def _builder(name: str) -> Callable[[], Iterable[Case]]:
    def build() -> Iterable[Case]:
        return list(import_module(f"registry.mlagents.suites.{name}").cases())

    return build
