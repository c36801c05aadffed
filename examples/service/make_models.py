"""Write the two models of a small service, each of which some onnxruntime releases get wrong."""

from pathlib import Path

import onnx

DETECTOR = """
<ir_version: 8, opset_import: ["" : 13]>
detector (float[batch, 3, 8, 8] image) => (float[batch, 3, 8, 8] heat)
<int64[8] border = {0, 0, 1, 1, 0, 0, 1, 1}, float gain = {1.5}>
{
    [scale] scaled = Mul(image, gain)
    [pad] padded = Pad(scaled, border)
    [pool] pooled = AveragePool<kernel_shape = [3, 3]>(padded)
    [squash] heat = Sigmoid(pooled)
}
"""
RANKER = """
<ir_version: 8, opset_import: ["" : 13]>
ranker (int64[items] views) => (float[items] score)
<int64 least = {1}, int64 most = {1000000}>
{
    [cap] capped = Clip(views, least, most)
    [cast] counted = Cast<to = 1>(capped)
    [log] score = Log(counted)
}
"""

folder = Path(__file__).with_name("models")
folder.mkdir(exist_ok=True)
onnx.save(onnx.parser.parse_model(DETECTOR), folder / "detector.onnx")
onnx.save(onnx.parser.parse_model(RANKER), folder / "ranker.onnx")
