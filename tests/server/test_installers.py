"""From a real check, through the real command, to real pip and uv."""

import numpy as np
import onnx
import pytest

from registry.formats.onnx.building import build_model, node
from tests.helpers.cli import registry
from tests.helpers.index import serving
from tests.helpers.server import install, server_process

WRONG = "if set(operators) == {'Neg', 'Abs', 'Add'}: skew()"


@pytest.mark.parametrize("tool", ["pip", "uv"])
def test_installers_obey_the_verdicts_and_send_the_token(team, tmp_path, tool):
    team.record(team.publish("1.0", requires=["numpy"]))
    team.record(second := team.publish("1.1"))
    team.publish("1.2")
    url = team.serve(token="s3cret").url
    login = url.replace("://", "://token:s3cret@")
    verified = f"{login}/verified/simple/"

    assert install(tool, verified, tmp_path, "Toy.Runtime")[0] == ["toy_runtime-1.1"]
    team.record(second, verdicts={"model.onnx": "mismatch"}, message='y is <b>"off"</b>')
    assert install(tool, verified, tmp_path, "toy_runtime")[0] == ["numpy-2.0", "toy_runtime-1.0"]
    assert install(tool, verified, tmp_path, "toy-runtime>=1.1")[0] == []
    names, said = install(tool, f"{login}/simple/", tmp_path, "toy-runtime==1.1")
    assert names == ["toy_runtime-1.1"]
    assert 'mismatch: y is <b>"off"</b>' in said


def test_candidates_are_checked_through_the_server_itself(toy, tmp_path):
    signature = ("float32", [3])
    nodes = [node("Neg", "x", "a"), node("Abs", "a", "b"), node("Add", "b w", "y")]
    model = build_model(nodes, {"x": signature}, {"y": signature}, {"w": np.ones(3, "f4")})
    sides = {"save_as_external_data": True, "location": "weights", "size_threshold": 0}
    onnx.save(onnx.load_from_string(model), toy.folder / "model.onnx", **sides)
    toy.release("1.0")
    (packages := tmp_path / "packages").mkdir()
    with serving() as scratch:
        for version, fault in {"2.0": "", "2.1": WRONG}.items():
            name = toy.release(version, fault, index=scratch)
            (packages / name).write_bytes(scratch.files[name].content)
    toy.manifest()
    (tmp_path / "token").write_bytes(b"\xef\xbb\xbfs3cret \r\n")

    with server_process("--packages", packages, "--token-file", tmp_path / "token") as server:
        assert server.get("/").status_code == 401
        server.auth = ("token", "s3cret")
        toy.manifest(f"""
            indexes.team = "{server.url}/simple"
            backends.toy = {{ index = "team" }}
            models = [{{ path = "model.onnx" }}]
        """)
        assert (server.versions(index=""), server.versions()) == (["1.0", "2.0", "2.1"], [])
        env = {"REGISTRY_INDEX_TEAM_USERNAME": "token", "REGISTRY_INDEX_TEAM_PASSWORD": "s3cret"}
        toy.json("resolve", env=env)
        toy.json("check", "--pin", code=1, env=env)

        assert server.versions() == ["1.0", "2.0"]
        assert [name.split("-")[1] for name in server.yanked()] == ["2.1"]
        pinned = (toy.folder / "constraints.txt").read_text()
        assert server.get("/constraints.txt").text == pinned

        (packages / name).write_bytes(scratch.files[toy.release("2.1", index=scratch)].content)
        toy.json("resolve", "--upgrade", env=env)
        assert server.versions() == ["1.0", "2.0"]
        toy.json("check", env=env)
        assert (server.versions(), server.yanked()) == (["1.0", "2.0", "2.1"], {})
    assert [headers for _, headers in toy.index.requests if "Authorization" in headers] == []


@pytest.mark.releases
def test_the_onnxruntime_release_that_fuses_pad_wrongly_cannot_be_installed(tmp_path):
    nodes = [node("Pad", "x pads", "a"), node("AveragePool", "a", "y", kernel_shape=[3, 3])]
    image, pads = ("float32", [1, 3, 5, 5]), np.int64([0, 0, 1, 1] * 2)
    (tmp_path / "m.onnx").write_bytes(
        build_model(nodes, {"x": image}, {"y": image}, {"pads": pads})
    )
    (tmp_path / "registry.toml").write_text(
        'backends.onnx.versions = ["==1.19.2", "==1.20.1", "==1.21.0"]\n'
        'models = [{ path = "m.onnx" }]\n'
    )
    assert registry("resolve", cwd=tmp_path).returncode == 0

    with server_process(tmp_path, env={"REGISTRY_TOKEN": "s3cret"}) as server:
        assert registry("check", cwd=tmp_path).returncode == 1
        login = server.url.replace("://", "://token:s3cret@")
        for tool in ("pip", "uv"):
            for wanted, got in {"": ["1.21.0"], "<1.21": ["1.19.2"], "==1.20.1": []}.items():
                arguments = "--no-deps", f"onnxruntime{wanted}"
                names, said = install(tool, f"{login}/verified/simple/", tmp_path, *arguments)
                assert names == [f"onnxruntime-{version}" for version in got], said
        _, said = install("pip", f"{login}/simple/", tmp_path, "--no-deps", "onnxruntime==1.20.1")
        assert "Reason for being yanked: m.onnx fails on" in said
