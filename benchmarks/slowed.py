"""onnxruntime's adapter, with each run made 15% longer. ``bench.py`` runs it in a worker."""

import sys
import time
from pathlib import Path

# A worker can import only its adapter's own package.
sys.path.append(str(Path(__file__).parents[1] / "plugins"))

from registry_plugins.onnx.adapter import OnnxRuntime


class Slowed(OnnxRuntime):
    def run(self, loaded, inputs):
        start = time.thread_time()
        outputs = super().run(loaded, inputs)
        end = start + 1.15 * (time.thread_time() - start)
        while time.thread_time() < end:
            pass
        return outputs
