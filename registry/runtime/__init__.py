"""The public names for adapters, drivers and programs that run a policy.

The runner differs from ML-Agents in Unity in these ways:

- Cells that a step does not write are zero. In Unity they keep the previous step's values.
- An agent that is done keeps no memory. Unity gives it one, computed from its blank row.
- An API 2 model cannot draw a forbidden action, unless the whole branch is forbidden. In Unity it
  does so once in ten million draws.
- A buffer has the layout that was asked for. ML-Agents 3.0 to 4.0.0 write flat images
  channel-last, and they are read channel-first.
- Every write applies its offset and then checks its bounds. In Unity a channel offset can spill
  into the next pixel, and rank-2 writes ignore the offset.
- An extra sensor or mask flag is an error. Unity ignores it.
- Sizes come from the model's tensors, so a recurrent model whose ``memory_size`` is 0 keeps its
  memory. Unity takes sizes from the model's constants.

Workers import this too, so everything behind it needs only numpy and Python 3.10.
"""

from registry._public import exports

__all__, __getattr__, __dir__ = exports(__name__)
