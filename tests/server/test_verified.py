"""What the verified index offers, and above all what it does not."""

import hashlib
import json
import os
import zipfile
from dataclasses import replace

import numpy as np
import onnx
import pytest

from registry.errors import InputError
from registry.server.simple import JSON
from tests.helpers.index import wheel

LATER = "2025-02-02T00:00:00Z"
MISMATCH = {"model.onnx": "mismatch"}
LINUX, WINDOWS = "manylinux_2_28_x86_64", "win_amd64"
EXPECTED = '[[expected-failures]]\nbackend = "toy"\ncase = "signs/abs"\nreason = "known"\n'


def test_only_a_whole_current_pass_counts(team):
    skipped = dict.fromkeys(["signs/abs", "signs/neg", "signs/relu"], "unsupported")
    cases = {
        "1.0": {},
        "1.1": {"verdicts": {"signs/abs": "unsupported"}},
        "2.0": {"verdicts": MISMATCH},
        "2.1": {"verdicts": {"signs/abs": "crash"}},
        "2.2": {"verdicts": {"model.onnx": "unsupported"}},
        "2.3": {"verdicts": {"signs/abs": "mismatch"}, "expected": True, "reason": "no longer"},
        "3.0": {"verdicts": {"model.onnx": None}},
        "3.1": {"verdicts": {"signs/neg": None}},
        "3.2": {"verdicts": skipped},
        "3.3": {"static": True},
        "3.4": {"wheels": ()},
        "3.5": {"fingerprint": "older code"},
        "3.6": {"backend": "onnx"},
        "3.8": {"detail": {}},
        "3.7": {"wheels": ("sha256:" + "0" * 64,)},
    }
    for version, fields in cases.items():
        team.record(team.publish(version), **fields)
    team.publish("4.0")
    server = team.serve()

    assert server.versions() == ["1.0", "1.1"]
    assert server.versions(index="") == sorted([*cases, "4.0"])
    assert [name.split("-")[1] for name in server.yanked()] == ["2.0", "2.1", "2.2", "2.3"]


def test_no_other_address_leads_to_a_failed_release(team):
    good, bad = team.publish("1.0"), team.publish("2.0")
    team.record(good)
    team.record(bad, verdicts=MISMATCH)
    server = team.serve()

    for name in ("Toy_Runtime", "toy.runtime", "TOY-_.-RUNTIME", "toy%2Druntime", "%74oy_runtime"):
        assert list(server.files(name)) == [good]
        assert (
            server.get(f"/verified/files/{name}/{good}").content == team.index.files[good].content
        )
        assert server.get(f"/verified/files/{name}/{bad}").status_code == 404
    assert server.get("/verified/simple/Toy_Runtime").headers["location"] == "toy-runtime/"
    assert server.get(f"/files/toy-runtime/{bad}").status_code == 200  # So it is in the cache.
    odd = (
        "toy-runtime%20",
        "toy-runtime%0A",
        "toy-runtime.",
        "toy%252Druntime",
        "toy%2Druntime%3F",
    )
    paths = [
        *(f"simple/{name}/" for name in odd),
        *(f"files/{name}/{bad}" for name in (*odd, "toy-runtime", "numpy")),
        f"files/toy-runtime/{bad.upper()}",
        f"files/toy-runtime/{bad}.metadata",
        f"files/toy-runtime/{team.index.files[bad].sha256}",
        f"files/numpy/..%2Ftoy-runtime%2F{bad}",
        f"%2E%2E/files/toy-runtime/{bad}",
        f"simple/toy-runtime/{bad}",
    ]
    assert {x: server.get(f"/verified/{x}").status_code for x in paths} == dict.fromkeys(paths, 404)


def test_another_page_cannot_lend_a_backends_files_and_no_sdist_is_verified(team):
    good, bad, sdist = team.publish("1.0"), team.publish("2.0"), "toy-runtime-1.0.tar.gz"
    team.record(good)
    server = team.serve()
    sha256 = {name: {"sha256": file.sha256} for name, file in team.index.files.items()}
    files = [
        {"filename": name, "url": f"/files/{name}", "hashes": sha256.get(name, sha256[good])}
        for name in (good, bad, sdist, "toy-1.0.tar.gz")
    ]
    page = 200, {"Content-Type": JSON}, json.dumps({"files": files}).encode()
    team.index.interruptions += [page] * 3

    assert list(server.files("toy")) == ["toy-1.0.tar.gz"]
    assert server.get("/verified/simple/toy-runtime-1/").status_code == 404
    assert server.get(f"/verified/files/toy/{bad}").status_code == 404
    assert list(server.files()) == [good]
    assert list(server.files(index="")) == [good, bad, sdist]


def test_a_wheel_is_offered_only_if_it_ran_and_its_platform_passed(team):
    tags = [f"cp3{minor}-cp3{minor}-{x}" for x in (LINUX, WINDOWS) for minor in (11, 12)]
    linux, linux_312, windows, windows_312 = (team.publish("1.0", tag) for tag in tags)
    team.publish("1.0")
    for tag in ("cp311-cp311-musllinux_1_2_x86_64", f"cp313-cp313t-{LINUX}"):
        team.publish("1.0", tag)
    team.publish("1.0", f"1-cp311-cp311-{LINUX}")  # A later build, which pip would prefer.
    server = team.serve()

    team.record(linux)
    assert set(server.files()) == {linux}
    (release,) = server.get("/api/releases").json()["releases"]
    assert (release["pythons"], release["missing_pythons"]) == (["3.11"], ["3.12"])
    assert "Missing: Python 3.12." in server.get("/").text
    assert any("1.0: no wheel is offered for Python 3.12" in note for note in team.notes)
    team.record(linux_312, python="3.12.1")
    team.record(windows, platform="win32-amd64", verdicts={"model.onnx": None})
    assert set(server.files()) == {linux, linux_312}
    assert "Missing" not in server.get("/").text
    team.record(windows, platform="win32-amd64")
    assert set(server.files()) == {linux, linux_312, windows}
    team.record(windows_312, platform="win32-amd64", python="3.12.1", verdicts=MISMATCH)
    assert set(server.files()) == {linux, linux_312}
    assert {windows, windows_312} <= set(server.yanked())
    assert linux not in server.yanked()
    assert server.get("/constraints.txt").text == ""


def test_a_plainer_run_keeps_what_was_learnt_beside_todays_packages(team):
    team.record(name := team.publish("1.0"))
    team.record(name, detail={}, checked=LATER)
    assert team.serve().versions() == ["1.0"]


def test_a_variant_is_a_backend_of_its_own(team):
    team.record(team.publish("1.0"))
    team.index.add("toy-runtime-gpu", "1.0")
    team.index.add("toy-runtime-tools", "1.0")
    team.index.add("onnxruntime-openvino", "1.0")
    server = team.serve()
    assert server.versions("toy-runtime-gpu") == server.versions("onnxruntime-openvino") == []
    assert server.versions("toy-runtime-tools") == ["1.0"]
    assert team.serve(pass_through=["onnx"]).versions("onnxruntime-openvino") == ["1.0"]


def test_one_wheel_for_all_platforms_must_fail_on_none(team):
    team.record(pure := team.publish("1.0"))
    team.record(pure, platform="win32-amd64", verdicts=MISMATCH)
    assert team.serve().versions() == []


@pytest.mark.parametrize("fields", [{}, {"python": "3.11.9"}, {"wheels": ()}])
def test_the_later_verdict_stands(team, fields):
    team.record(name := team.publish("1.0"))
    server = team.serve()
    assert server.versions() == ["1.0"]

    team.record(name, verdicts=MISMATCH, checked=LATER, **fields)
    assert server.versions() == []
    team.record(name, python="3.11.2")  # Recorded after the failure, but run before it.
    assert server.versions() == []
    assert list(server.yanked()) == [name]
    team.record(name, checked="2025-03-03T00:00:00Z")
    assert (server.versions(), server.yanked()) == (["1.0"], {})


def test_expected_failures_are_judged_by_the_manifest_as_it_is_now(team):
    team.record(team.publish("1.0"), verdicts={"signs/abs": "mismatch"})
    team.record(passing := team.publish("2.0"))
    server = team.serve()

    assert server.versions() == ["2.0"]
    team.manifest(EXPECTED)
    assert server.versions() == ["1.0"]
    assert "listed as an expected failure" in server.yanked()[passing]
    team.manifest()
    assert server.versions() == ["2.0"]


def test_every_edit_that_could_change_a_verdict_withdraws_it(team):
    folder, toy = team.folder, team.toy
    proto = onnx.load(folder / "model.onnx")
    proto.graph.initializer.append(onnx.numpy_helper.from_array(np.zeros(4, "f4"), "w"))
    onnx.save(
        proto, folder / "model.onnx", save_as_external_data=True, location="w", size_threshold=0
    )
    toy.arrays("x.npz", x=np.ones((1, 3), "f4"))
    toy.model("other.onnx", ["Abs"])
    team.manifest(given := 'inputs = "x.npz"\n')
    team.record(team.publish("1.0"))
    server = team.serve()
    saved = {path: path.read_bytes() for path in folder.iterdir() if path.is_file()}

    def same_size_and_time():
        status = (folder / "w").stat()
        (folder / "w").write_bytes(b"\1" * 16)
        os.utime(folder / "w", ns=(status.st_atime_ns, status.st_mtime_ns))

    text = (folder / "registry.toml").read_text()
    for edit in (
        lambda: toy.model(operators=["Relu"]),
        same_size_and_time,
        lambda: toy.arrays("x.npz", x=np.zeros((1, 3), "f4")),
        lambda: team.manifest(f"{given}atol = 1e-9\n"),
        lambda: team.manifest(f'{given}[[models]]\npath = "other.onnx"\nbackends = "toy>=2"\n'),
        lambda: team.manifest(f'{given}[[models]]\npath = "model.onnx"\nseed = 1\n'),
        lambda: toy.manifest(text.replace("versions", 'options = { mode = "fancy" }\nversions')),
        lambda: toy.manifest(""),
    ):
        assert server.versions() == ["1.0"]
        edit()
        assert (server.versions(), server.yanked()) == ([], {})
        for path, content in saved.items():
            path.write_bytes(content)
    team.manifest(f'{given}[[models]]\npath = "other.onnx"\nbackends = "onnx"\n')
    assert server.versions() == ["1.0"]


def test_a_model_is_the_same_however_its_path_was_typed(team):
    team.record(name := team.publish("1.0"), verdicts={"model.onnx": None})
    cases = dict.fromkeys(["signs/abs", "signs/neg", "signs/relu"])
    team.record(name, verdicts=cases, subject="./model.onnx")
    assert team.serve().versions() == ["1.0"]


@pytest.mark.parametrize("file", ["registry.toml", "model.onnx"])
@pytest.mark.parametrize("damage", [lambda path: path.write_text("[["), os.remove])
def test_an_unreadable_project_serves_no_backend(team, file, damage):
    team.record(name := team.publish("1.0"))
    (team.folder.parent / "registry.toml").write_text("")
    server, path = team.serve(), team.folder / file
    assert server.get(f"/verified/files/toy-runtime/{name}").status_code == 200
    content = path.read_bytes()

    damage(path)
    for address in ("/verified/simple/toy-runtime/", f"/verified/files/toy-runtime/{name}", "/"):
        response = server.get(address)
        assert (response.status_code, file in response.text) == (503, True)
    assert server.get("/health").json() == {"schema": 1, "status": "unreadable"}
    assert server.versions("numpy") == ["2.0"]
    path.write_bytes(content)
    assert server.versions() == ["1.0"]


def test_it_starts_without_a_model_and_serves_once_that_is_back(team):
    team.record(team.publish("1.0"))
    away = (team.folder / "model.onnx").rename(team.folder / "away")
    server = team.serve()
    assert "no backend is served until this is mended" in team.warnings[0]
    for address in ("/verified/simple/toy-runtime/", "/"):
        response = server.get(address)
        assert (response.status_code, "model.onnx" in response.text) == (503, True)
    away.rename(team.folder / "model.onnx")
    assert server.versions() == ["1.0"]
    assert server.get("/health").json()["status"] == "ok"


def test_requests_read_nothing_again_until_it_changes(team, monkeypatch):
    monkeypatch.setattr("registry.server.watching._COARSEST_CLOCK", -60)
    team.record(team.publish("1.0"))
    server = team.serve()
    server.files()
    asked = len(team.index.requests)
    for name in ("required_checks", "recorded", "find_project"):
        monkeypatch.setattr(f"registry.server.state.{name}", None)

    assert [server.versions() for _ in range(3)] == [["1.0"]] * 3
    assert len(team.index.requests) == asked


def test_a_backend_that_the_manifest_does_not_name(team):
    for name in ("torch", "onnx"):
        team.index.add(name, "2.0")
    server = team.serve()
    assert (server.versions("torch"), server.versions("torch", "")) == ([], ["2.0"])
    assert server.versions("onnx") == ["2.0"]

    server = team.serve(pass_through=["torch"])
    assert server.versions("torch") == ["2.0"]
    team.manifest("[backends.torch]\n")
    assert server.versions("torch") == []
    with pytest.raises(InputError, match="cannot name torch"):
        team.serve(pass_through=["torch"])


def test_a_candidate_is_verified_by_its_bytes(team):
    def build(text, tag=f"cp311-cp311-{LINUX}"):
        name, content = wheel("toy-runtime", "2.0", {"toy_runtime.py": text}, tag=tag)
        (team.packages / name).write_bytes(content)
        return name, (f"sha256:{hashlib.sha256(content).hexdigest()}",)

    team.publish("2.0")
    server = team.serve()
    name, first = build("1")
    other, _ = build("1", f"cp312-cp312-{LINUX}")
    assert (set(server.files(index="")), server.files()) == ({name, other}, {})
    team.record(name, wheels=first)
    assert list(server.files()) == [name]
    address = f"/verified/files/toy-runtime/{name}"
    assert server.get(address).content == (team.packages / name).read_bytes()

    _, second = build("2")
    assert (server.files(), server.get(address).status_code) == ({}, 404)
    assert {x["verdict"] for x in server.get("/api/results").json()["results"]} == {"unavailable"}
    team.record(name, wheels=second, verdicts=MISMATCH)
    assert name in server.yanked()
    _, third = build("3")
    assert server.yanked() == {}
    team.record(name, wheels=third)
    assert server.get(address).content == (team.packages / name).read_bytes()


def test_a_candidate_that_nothing_can_check_is_never_verified(team):
    name, content = wheel("numpy", "9.0")
    (team.packages / name).write_bytes(content)
    server = team.serve()
    assert (server.versions("numpy"), server.versions("numpy", "")) == (["2.0"], ["2.0", "9.0"])


def test_the_lock_supplies_the_hashes_that_an_index_lacks(team):
    team.index.hashes = False
    team.record(name := team.publish("1.0"))
    server = team.serve()
    assert server.versions() == []

    team.toy.json("resolve")
    original = team.index.files[name]
    assert server.files()[name]["hashes"] == {"sha256": original.sha256}
    team.index.files[name] = replace(original, content=b"other bytes")
    assert server.get(f"/verified/files/toy-runtime/{name}").status_code == 502


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_a_damaged_candidate_is_refused_however_it_was_compressed(team, method):
    path = team.packages / "a-1-py3-none-any.whl"
    with zipfile.ZipFile(path, "w", method) as archive:
        archive.writestr("a-1.dist-info/METADATA", "Name: a\n" * 500)
    content = path.read_bytes()
    path.write_bytes(content[:62] + b"\xff" * 10 + content[72:])
    refused = team.serve().get("/api/releases").json()["refused"]
    assert refused == {path.name: "not a wheel, or a truncated one"}
