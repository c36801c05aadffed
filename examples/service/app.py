"""A small service that uses two models. It knows nothing of registry."""

import numpy as np
import onnxruntime

detector = onnxruntime.InferenceSession("models/detector.onnx")
ranker = onnxruntime.InferenceSession("models/ranker.onnx")
random = np.random.default_rng(0)

for batch in (1, 4, 16):
    (heat,) = detector.run(None, {"image": random.random((batch, 3, 8, 8), np.float32)})
    print(f"{batch} images, hottest {heat.max():.2f}")

for views in ([0, 12, 90], [4_000, 250_000, 7_000_000, 2_200_000_000, 3_100_000_000]):
    (score,) = ranker.run(None, {"views": np.array(views, np.int64)})
    print(f"{len(views)} items, best {score.max():.2f}")
