"""Run a model's samples again, and send back only the outputs that the host has not seen."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from typing import Any

from registry.worker import wire
from registry.worker.session import Session


class Repeater:
    """Keeps some inputs of one session, and a digest of each set of outputs that they gave."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._inputs: list[bytes] = []
        self._seen: list[set[str]] = []

    def run_and_keep(self, inputs: Mapping[str, Any]) -> Mapping[str, Any]:
        # As bytes, so that a backend which writes to its inputs cannot change the later runs.
        self._inputs.append(wire.dumps(inputs))
        outputs = self._session.run(inputs)
        self._seen.append({wire.digest(outputs)})
        return outputs

    def repeat(self, order: Sequence[int], seconds: float) -> dict[str, Any]:
        """Run kept inputs in that order, until one gives new outputs or the time is up."""
        deadline, runs = time.monotonic() + seconds, 0
        for number in order:
            outputs = self._session.run(wire.loads(self._inputs[number]))
            runs += 1
            digest = wire.digest(outputs)
            if digest not in self._seen[number]:
                self._seen[number].add(digest)
                return {"runs": runs, "outputs": outputs}
            if time.monotonic() > deadline:
                break
        return {"runs": runs, "outputs": None}
