"""A model on its way to being checked: what has been read of it, and what has been found."""

from dataclasses import dataclass, field
from pathlib import Path

import onnx

from registry.checks.models.inputs import Sample
from registry.checks.models.request import ModelCheck
from registry.hooks.backends import ModelFacts
from registry.models.contract import Contract
from registry.models.randomness import Derandomized
from registry.runtime.model import Model
from registry.support.findings import Finding, Severity


@dataclass
class Draft:
    check: ModelCheck
    folder: Path
    model: Model
    proto: onnx.ModelProto | None
    """With no randomness left in it, like ``steady``. None for formats other than ONNX."""
    steady: Model
    samples: list[Sample] = field(default_factory=list)
    randomness: Derandomized | None = None
    facts: ModelFacts | None = None
    contract: Contract | None = None
    findings: list[Finding] = field(default_factory=list)

    @property
    def random_outputs(self) -> tuple[str, ...]:
        return self.randomness.outputs if self.randomness else ()

    def report(self, rule: str, severity: Severity, message: str) -> None:
        self.findings.append(Finding(rule, severity, self.check.subject, None, message))
