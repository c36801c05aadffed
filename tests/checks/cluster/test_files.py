import pickle
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from registry.checks.cluster import files
from registry.checks.cluster.files import Inbox, Outbox
from registry.errors import UnavailableError
from registry.runtime.model import Model


def moved(value, outbox, inbox, scratch):
    needed = set()
    packed = pickle.dumps(outbox.pack(value, needed))
    parcels = list(outbox.parcels(inbox.lacking(sorted(needed))))
    for parcel in parcels:
        inbox.receive("test", parcel)
    assert b"pathlib" not in packed
    sizes = [sum(len(data) for _, _, data, _ in parcel) for parcel in parcels]
    return inbox.unpack(pickle.loads(packed), scratch), sizes


@given(st.lists(st.binary(max_size=40), max_size=6))
def test_files_arrive_whole_and_each_content_travels_once(tmp_path_factory, monkeypatch, contents):
    monkeypatch.setattr(files, "PARCEL_BYTES", 8)
    folder = tmp_path_factory.mktemp("files")
    paths = [folder / f"sample{number}" for number in range(len(contents))]
    for path, content in zip(paths, contents, strict=True):
        path.write_bytes(content)
    inbox = Inbox(folder / "inbox")
    arrived, sizes = moved({"samples": paths, "rtol": 0.5}, Outbox(), inbox, folder / "one")
    assert [path.read_bytes() for path in arrived["samples"]] == contents
    assert arrived["rtol"] == 0.5
    assert sum(sizes) == sum(map(len, set(contents)))
    assert max(sizes, default=0) <= 8
    assert moved(paths, Outbox(), inbox, folder / "two")[1] == []


def test_side_files_keep_their_place_beside_the_model(tmp_path):
    (tmp_path / "weights").mkdir()
    (path := tmp_path / "m.onnx").write_bytes(b"graph")
    (side := tmp_path / "weights/w.bin").write_bytes(b"weights")
    model = Model(path, operators=("Neg",), side_files=(side,))
    arrived, _ = moved(model, Outbox(), Inbox(tmp_path / "inbox"), tmp_path / "there")
    assert arrived.path.is_relative_to(tmp_path / "there")
    assert (arrived.path.name, arrived.operators) == ("m.onnx", ("Neg",))
    assert arrived.side_files == (arrived.path.parent / Path("weights/w.bin"),)
    assert arrived.side_files[0].read_bytes() == b"weights"
    assert arrived.side_files[0].stat().st_nlink == 1


def test_a_file_that_changes_on_the_way_is_not_kept(tmp_path):
    (path := tmp_path / "m.onnx").write_bytes(b"before")
    outbox, inbox, needed = Outbox(), Inbox(tmp_path / "inbox"), set()
    outbox.pack(path, needed)
    path.write_bytes(b"after")
    with pytest.raises(UnavailableError, match="changed"):
        inbox.receive("test", next(outbox.parcels(needed)))
    assert list(inbox.folder.iterdir()) == []
