"""OpenVINO's IR: an ``.xml`` file of layers, and a ``.bin`` file of weights."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

import registry
from registry.errors import InputError, UnsupportedError
from registry.formats.known import format_of
from registry.formats.sample_files import SampleReader
from tests.helpers.graphs import session
from tests.helpers.releases import locked_versions, open_worker

NEWEST = f"openvino=={locked_versions('openvino')[-1]}"
W = np.random.default_rng(0).standard_normal((200, 3)).astype(np.float16)
ROWS = "<dim>-1</dim><dim>200</dim>"
XML = f"""<?xml version="1.0"?>
<net name="dense" version="11"><layers>
<layer id="0" name="x" type="Parameter" version="opset1"><data shape="?,3" element_type="f32"/>
  <output><port id="0" precision="FP32" names="12,x"><dim>-1</dim><dim>3</dim></port></output>
</layer>
<layer id="1" name="w" type="Const" version="opset1">
  <data element_type="f16" shape="200,3" offset="0" size="1200"/>
  <output><port id="0" precision="FP16"><dim>200</dim><dim>3</dim></port></output></layer>
<layer id="2" name="wide" type="Convert" version="opset1"><data destination_type="f32"/>
  <input><port id="0"/></input>
  <output><port id="1" precision="FP32"><dim>200</dim><dim>3</dim></port></output></layer>
<layer id="3" name="product" type="MatMul" version="opset1">
  <data transpose_a="false" transpose_b="true"/><input><port id="0"/><port id="1"/></input>
  <output><port id="2" precision="FP32">{ROWS}</port></output></layer>
<layer id="4" name="squash" type="Tanh" version="opset1"><input><port id="0"/></input>
  <output><port id="1" precision="FP32" names="y">{ROWS}</port></output></layer>
<layer id="5" name="end" type="Result" version="opset1"><input><port id="0"/></input></layer>
</layers><edges>
<edge from-layer="1" from-port="0" to-layer="2" to-port="0"/>
<edge from-layer="0" from-port="0" to-layer="3" to-port="0"/>
<edge from-layer="2" from-port="1" to-layer="3" to-port="1"/>
<edge from-layer="3" from-port="2" to-layer="4" to-port="0"/>
<edge from-layer="4" from-port="1" to-layer="5" to-port="0"/>
</edges></net>"""
X = np.float32([[1, -2, 0.5]])


@pytest.fixture
def read(tmp_path):
    def written(old="", new=""):
        path = tmp_path / "m.xml"
        path.write_text(XML.replace(old, new))
        path.with_suffix(".bin").write_bytes(W.tobytes())
        return format_of(path).read(path)

    return written


def test_its_stand_in_computes_what_the_layers_say(read, tmp_path):
    (folder := tmp_path / "other").mkdir()
    outputs = session("reference", read().stand_in(folder).model.path).run({"x": X})
    np.testing.assert_allclose(outputs["y"], np.tanh(X @ W.astype("f").T), 1e-5, 1e-6)
    assert registry.inspect(tmp_path / "m.xml")["parameters"] == 600


def test_generated_sizes_keep_within_a_dimensions_bounds(read):
    file = read('shape="?,3"', 'shape="4..6,3"')

    def batches(**sizes):
        samples = file.generate_inputs(count=4, seed=0, sizes=sizes, accepts=lambda inputs: True)
        return {len(sample.inputs["x"]) for sample in samples}

    assert (batches(), batches(x=[6, 3])) == ({4}, {6})


def test_an_input_goes_by_any_of_its_names(read, tmp_path):
    file = read()
    np.savez(tmp_path / "a.npz", **{"12": X})
    reader = SampleReader("input", file.model.inputs, print, aliases=file.aliases)
    assert [list(arrays) for _, arrays in reader.read([tmp_path / "a.npz"])] == [["x"]]


@pytest.mark.parametrize(
    ("old", "new", "gap"),
    [
        ('"Tanh"', '"Abacus"', "no Abacus of opset1"),
        ('"Tanh" version="opset1"', '"Tanh" version="opset99"', "no Tanh of opset99"),
        ('transpose_a="false"', 'twist="true"', "no MatMul with twist"),
        ('transpose_b="true"', 'transpose_b="maybe"', "no MatMul with transpose_b=maybe"),
    ],
)
def test_what_has_no_translation_has_no_oracle_but_still_gets_inputs(read, tmp_path, old, new, gap):
    file = read(old, new)
    with pytest.raises(UnsupportedError, match=gap):
        file.stand_in(tmp_path)
    sample = next(file.generate_inputs(count=1, seed=0, sizes={}, accepts=lambda inputs: True))
    assert sample.inputs["x"].shape[1] == 3


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("</edges></net>", "", r"m\.xml:24: not an OpenVINO model, or a truncated one"),
        ("<net ", '<!DOCTYPE net [<!ENTITY a "b">]><net ', "declares a document type"),
        ("layers>", "rows>", "has no <net> of layers"),
        ('version="11"', 'version="7"', "older than any release loads"),
        ('offset="0"', 'offset="8"', "'m.bin' is truncated"),
        ('from-layer="0"', 'from-layer="9"', "nothing feeds the layer 'product'"),
        ('from-layer="0" from-port="0"', 'from-layer="4" from-port="1"', "form a circle"),
        ('layer id="2"', 'layer id="1"', "two layers have the id 1"),
    ],
)
def test_a_damaged_file_is_refused(read, old, new, message):
    with pytest.raises(InputError, match=message):
        read(old, new)


@pytest.mark.releases
def test_models_that_openvino_saved_get_their_verdicts(tmp_path, read):
    with open_worker(NEWEST) as worker:
        worker.load(read().model)
    script = Path(__file__).parents[1] / "helpers" / "make_ir.py"
    command = [worker.release.environment.python, "-I", script, tmp_path]
    subprocess.run(command, env=os.environ | dict(worker.release.plugin.environment), check=True)
    models = [
        registry.ModelCheck(tmp_path / "layers.xml", backends=[NEWEST]),
        registry.ModelCheck(tmp_path / "stateful.xml", backends=[NEWEST], baseline=NEWEST),
    ]
    settings = registry.Settings(options={"precision": "f32"})
    layers, stateful = registry.check_model(models, settings=settings).results
    assert (layers.verdict, layers.oracle.split()[0]) == ("pass", "reference")
    assert stateful.verdict == "unavailable"
    assert "keeps a state" in stateful.message


@pytest.mark.releases
def test_the_reproducer_of_an_ir_model_has_its_weights_and_runs(tmp_path, read):
    np.save(tmp_path / "x.npy", X)
    np.save(tmp_path / "y.npy", np.tanh(X @ W.astype("f").T) + 0.1)
    files = {"inputs": [tmp_path / "x.npy"], "expected": [tmp_path / "y.npy"]}
    path = read().model.path
    found = registry.bisect(
        registry.ModelCheck(path, backends=[NEWEST], **files), output=tmp_path / "out"
    )
    with open_worker(NEWEST) as worker:
        command = [worker.release.environment.python, "-I", found.reproducer / "reproduce.py"]
    assert "y differs in 200 of 200" in subprocess.run(command, capture_output=True).stdout.decode()
