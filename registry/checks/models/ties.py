"""Learn what the outputs would be if each near-tie between scores had gone the other way."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from registry.checks.models.draft import Draft
from registry.checks.models.inputs import Sample
from registry.checks.models.oracles import Oracle, Oracles
from registry.models import choices, graphs
from registry.models.samples import Arrays
from registry.runtime.model import Model


class Ties:
    def __init__(self, draft: Draft, oracle: Oracle, oracles: Oracles) -> None:
        self._draft, self._oracle, self._oracles = draft, oracle, oracles
        self._choices = choices.find_choices(draft.proto.graph) if draft.proto else []

    @cached_property
    def scoring(self) -> Model:
        """The model without randomness, which also gives the scores of its choices."""
        draft = self._draft
        if not (draft.proto and self._choices):
            return draft.steady
        exposed = choices.with_choices_exposed(draft.proto, self._choices)
        return graphs.save_variant(exposed, draft.model, draft.folder / "scores.onnx")

    def allow(self, samples: list[Sample]) -> None:
        if self._choices:
            answers = self._oracles.compute(self._oracle, self.scoring, [x.feed for x in samples])
            self.allow_scored(
                x for x in zip(samples, answers, strict=True) if isinstance(x[1], dict)
            )

    def allow_scored(self, scored: Iterable[tuple[Sample, Arrays]]) -> None:
        """Each sample comes with what ``scoring`` gave for it."""
        draft, check = self._draft, self._draft.check
        rivals = [
            (sample, values, pick)
            for sample, values in scored
            for pick in choices.rival_picks(self._choices, values, check.rtol, check.atol)
        ]
        if not (draft.proto and rivals):
            return
        forced = choices.with_choices_given(draft.proto, rivals[0][2])
        model = graphs.save_variant(forced, draft.model, draft.folder / "ties.onnx")
        feeds = [
            sample.feed | {choices.given_name(name): x for name, x in pick.items()}
            for sample, _, pick in rivals
        ]
        answers = self._oracles.compute(self._oracle, model, feeds)
        for (sample, values, _), outputs in zip(rivals, answers, strict=True):
            for name, value in outputs.items() if isinstance(outputs, dict) else ():
                if not np.array_equal(value, values[name]):
                    sample.ties.setdefault(name, []).append(value)
