from dataclasses import dataclass, replace

import toy_runtime

from registry.runtime import Backend


@dataclass
class Toy(Backend):
    mode: str
    enabled: tuple = toy_runtime.OPTIMIZERS

    def load(self, model):
        if hasattr(toy_runtime, "before_load"):
            toy_runtime.before_load(model, self.enabled)
        return toy_runtime.load(model.path), model.operators

    def run(self, loaded, inputs):
        return toy_runtime.run(loaded[0], inputs, loaded[1], self.enabled, self.mode)

    def optimizers(self, model):
        return toy_runtime.OPTIMIZERS

    def without_optimizers(self, names=None):
        kept = () if names is None else tuple(x for x in self.enabled if x not in names)
        return replace(self, enabled=kept)
