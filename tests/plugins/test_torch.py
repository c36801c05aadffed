import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from registry import load_backend, load_model
from registry.errors import (
    FeedError,
    InputError,
    LoadError,
    RunError,
    UnavailableError,
    UnsupportedError,
)
from registry.formats.onnx.building import node
from registry.hooks.loading import installed
from registry.runtime import Model, Session
from registry.worker.compare import compare
from tests.helpers.cases import run_here
from tests.helpers.decisions import make_decisions
from tests.helpers.graphs import session, write_graph
from tests.helpers.public_policies import check_policies

pytestmark = [pytest.mark.torch, pytest.mark.filterwarnings("ignore:`torch.jit")]

X = np.array([[1, -2]], np.float32)


@pytest.fixture
def torch():
    import torch

    return torch


@pytest.fixture
def graph(tmp_path):
    def write(*nodes, **options):
        return write_graph(tmp_path, nodes, {"x": X}, {"y": np.float32}, **options)

    return write


@pytest.mark.parametrize("suite", [s.name for s in installed().suites.values() if s.default])
def test_every_case_of_the_default_suites_passes(suite, tmp_path):
    cases = list(installed().suite(suite).cases())
    assert cases
    for case in cases:
        run_here(case, load_backend("torch"), tmp_path, "torch")


def test_tensors_are_torch_tensors(graph, torch):
    loaded = session("torch", graph(node("Relu", "x", "y")))
    output = loaded.run_native({"x": loaded.backend.from_numpy(X)})["y"]
    assert isinstance(output, torch.Tensor)
    assert output.tolist() == [[1, 0]]


def test_reversed_and_read_only_arrays_are_taken(graph):
    loaded = session("torch", graph(node("Identity", "x", "y")))
    assert loaded.run({"x": X[:, ::-1]})["y"].tolist() == [[-2, 1]]
    assert loaded.run({"x": np.broadcast_to(X, (2, 2))})["y"].tolist() == [[1, -2]] * 2


def test_writing_to_an_output_leaves_the_weights_alone(graph):
    loaded = session("torch", graph(node("Identity", "w", "y"), weights={"w": X}))
    loaded.run({"x": X})["y"][:] = 0
    assert loaded.run({"x": X})["y"].tolist() == [[1, -2]]


@pytest.mark.parametrize("linked", [False, True])
def test_weights_come_from_side_files(graph, tmp_path_factory, linked):
    path = graph(node("Add", "x w", "y"), weights={"w": X})
    onnx.save(onnx.load(path), path, save_as_external_data=True, size_threshold=0)
    blobs = tmp_path_factory.mktemp("blobs")
    for index, file in enumerate(list(path.parent.iterdir()) if linked else ()):
        file.symlink_to(file.rename(blobs / str(index)))
    assert session("torch", path).run({"x": X})["y"].tolist() == [[2, -4]]


def test_a_weight_of_the_wrong_size_is_bad_input(graph):
    path = graph(node("Add", "x w", "y"), weights={"w": X})
    proto = onnx.load(path)
    proto.graph.initializer[0].dims.append(3)
    onnx.save(proto, path)
    with pytest.raises(InputError, match=r"graph\.onnx: weight 'w' cannot be read"):
        load_model(path, "torch")


def test_a_seed_repeats_across_sessions_and_not_across_calls(graph):
    path = graph(node("RandomNormalLike", "x", "y", seed=1.5))
    first, second = session("torch", path), session("torch", path)
    draws = [each.run({"x": X})["y"].tolist() for each in (first, second, first)]
    assert draws[0] == draws[1] != draws[2]


BRANCH = helper.make_graph([], "branch", [], [])


@pytest.mark.parametrize(
    ("nodes", "opset", "error", "text"),
    [
        ([node("Det", "x", "d"), node("Erf", "d", "y")], 13, UnsupportedError, "operator Det, Erf"),
        ([node("If", "x", "y", then_branch=BRANCH)], 13, UnsupportedError, "operator If"),
        ([node("Relu", "x", "y", domain="my.ops")], 13, UnsupportedError, "operator my.ops.Relu"),
        ([node("Relu", "x", "y")], 8, UnsupportedError, "opsets 9 to 29, not 8"),
        ([node("Relu", "x", "y", slope=2)], 13, UnsupportedError, "no attribute slope"),
        ([node("Cast", "x", "y", to=TensorProto.BFLOAT16)], 13, UnsupportedError, "bfloat16"),
        ([node("Add", "x", "y")], 13, LoadError, "Add node 'Add_y': missing"),
        ([node("Add", "x z", "y")], 13, LoadError, "no input or earlier node gives z"),
        ([node("Neg", "x", "z")], 13, LoadError, "no node gives the output y"),
        ([node("MatMul", "x x", "y")], 13, RunError, "MatMul node 'MatMul_y'"),
    ],
)
def test_what_it_cannot_run_is_named(graph, nodes, opset, error, text):
    with pytest.raises(error, match=text):
        session("torch", graph(*nodes, opset=opset)).run({"x": X})


@pytest.mark.parametrize("device", ["cuda:99", "meta", "nonsense"])
def test_a_device_that_cannot_compute_is_unavailable(device):
    with pytest.raises(UnavailableError, match=device):
        load_backend("torch", device=device)


def program(path):
    return Session(load_backend("torch"), Model(path))


@pytest.fixture(params=["net.pt2", "NET.PT2", "net.pt", "net.torchscript"])
def saved(request, tmp_path, torch):
    def save(net):
        path, example = tmp_path / request.param, (torch.ones(1, 2), torch.ones(1, 2))
        with path.open("wb") as file:
            if path.suffix.lower() == ".pt2":
                torch.export.save(torch.export.export(net, example), file)
            else:
                torch.jit.save(torch.jit.trace(net, example, strict=False), file)
        return program(path)

    return save


def test_torch_files_take_inputs_by_name_or_else_in_order(saved, torch):
    class Net(torch.nn.Module):
        def forward(self, left, right):
            return left - right, left.mul_(2)

    loaded, x = saved(Net()), X.copy()
    expected = {"output_0": -2 * X, "output_1": 2 * X}
    assert compare(loaded.run({"right": 3 * X, "left": x}), expected)["exact"]
    assert compare(loaded.run({"arr_0": x, "arr_1": 3 * X}), expected)["exact"]
    with pytest.raises(FeedError, match="takes left, right, not right, lfet"):
        loaded.run({"right": x, "lfet": x})
    with pytest.raises(FeedError, match="right"):
        loaded.run({"left": x})


def test_the_script_runs_torch_files_with_nothing_of_ours(saved, tmp_path, torch):
    class Net(torch.nn.Module):
        def forward(self, left, right):
            return left - right, left * right

    inputs = {"right": 3 * X, "left": X}
    expected = saved(Net()).run(inputs)
    (path,) = tmp_path.iterdir()
    plugin, names = installed().backend("torch"), {}
    options = plugin.configure({})
    source = plugin.script(options, path.suffix.lower())
    assert "registry" not in source
    exec(source, names)
    assert compare(names["run"](str(path), inputs), expected)["exact"]
    assert plugin.script(options, ".onnx") is None


def test_torch_files_name_outputs_by_key(saved, torch):
    class Net(torch.nn.Module):
        def forward(self, left, right):
            return {"sum": left + right, "product": left * right}

    outputs = saved(Net()).run({"left": X, "right": X})
    assert {k: x.tolist() for k, x in outputs.items()} == {"sum": [[2, -4]], "product": [[1, 4]]}


def test_an_exported_program_keeps_its_fixed_and_keyword_arguments(tmp_path, torch):
    class Net(torch.nn.Module):
        def forward(self, x, times, *, shift):
            return x * times + shift

    exported = torch.export.export(Net(), (torch.ones(1, 2), 3), {"shift": torch.ones(1, 2)})
    torch.export.save(exported, tmp_path / "net.pt2")
    assert program(tmp_path / "net.pt2").run({"x": X, "shift": X})["output_0"].tolist() == [[4, -8]]


def test_a_checkpoint_is_not_a_program(tmp_path, torch):
    torch.save({"weight": torch.ones(1)}, tmp_path / "weights.pt")
    with pytest.raises(LoadError, match=r"torch\.save checkpoint"):
        program(tmp_path / "weights.pt")


@pytest.mark.corpus
def test_the_regressions_give_their_expected_values(corpus):
    folders = sorted((corpus / "regressions").iterdir())
    assert len(folders) >= 15
    for folder in folders:
        with np.load(folder / "inputs.npz") as inputs, np.load(folder / "expected.npz") as expected:
            compare(session("torch", folder / "model.onnx").run(dict(inputs)), dict(expected))


@pytest.mark.corpus
def test_every_valid_policy_runs(corpus, tmp_path):
    backend = load_backend("torch")
    check_policies(
        corpus, tmp_path, lambda path: make_decisions(backend, load_model(path, "torch"))
    )


def test_the_docs_list_every_operator():
    from registry_plugins.torch.kernels import OPSETS, kernels

    page = (Path(__file__).parents[2] / "docs" / "backends.md").read_text("utf-8")
    table = page.partition("| Kind | Operators |")[2].partition("\n\n")[0]
    assert set(re.findall(r"(\w+)(?:,| \|$)", table, re.MULTILINE)) == set(kernels(OPSETS[-1]))
