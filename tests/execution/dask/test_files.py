import pickle
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from registry.errors import UnavailableError
from registry.execution.dask import files
from registry.execution.dask.files import Inbox, Outbox
from registry.execution.job import Job
from registry.execution.subject import RunSamples, Subject
from registry.worker.model import Model


def job_of(model, samples=()):
    steps = (RunSamples(model, tuple(samples)),)
    fields = {"name": "m", "kind": "model", "oracle": "", "operators": (), "content": ""}
    return Job(None, Subject(steps=steps, sources={model.path: None}, **fields))


def moved(job, inbox, scratch):
    outbox = Outbox([job])
    subjects, needed = outbox.pack([job.subject])
    packed = pickle.dumps(subjects)
    parcels = list(outbox.parcels(inbox.lacking(sorted(set(needed.values())))))
    for parcel in parcels:
        inbox.receive("test", parcel)
    assert b"pathlib" not in packed
    assert bytes(job.files[0].parent) not in packed
    sizes = [sum(len(data) for _, _, data, _ in parcel) for parcel in parcels]
    return inbox.unpack(pickle.loads(packed), needed, scratch)[0].steps[0], sizes


@given(st.lists(st.binary(max_size=40), min_size=1, max_size=6))
def test_files_arrive_whole_and_each_content_travels_once(tmp_path_factory, monkeypatch, contents):
    monkeypatch.setattr(files, "PARCEL_BYTES", 8)
    folder = tmp_path_factory.mktemp("files")
    paths = [folder / f"sample{number}" for number in range(len(contents))]
    for path, content in zip(paths, contents, strict=True):
        path.write_bytes(content)
    inbox = Inbox(folder / "inbox")
    arrived, sizes = moved(job := job_of(Model(paths[0]), paths), inbox, folder / "one")
    assert [path.read_bytes() for path in arrived.samples] == contents
    assert sum(sizes) == sum(map(len, set(contents)))
    assert max(sizes, default=0) <= 8
    assert moved(job, inbox, folder / "two")[1] == []


def test_side_files_keep_their_place_beside_the_model(tmp_path):
    (tmp_path / "weights").mkdir()
    (path := tmp_path / "m.onnx").write_bytes(b"graph")
    (side := tmp_path / "weights/w.bin").write_bytes(b"weights")
    model = Model(path, operators=("Neg",), side_files=(side,))
    arrived = moved(job_of(model), Inbox(tmp_path / "inbox"), tmp_path / "there")[0].model
    assert arrived.path.is_relative_to(tmp_path / "there")
    assert (arrived.path.name, arrived.operators) == ("m.onnx", ("Neg",))
    assert arrived.side_files == (arrived.path.parent / Path("weights/w.bin"),)
    assert arrived.side_files[0].read_bytes() == b"weights"
    assert arrived.side_files[0].stat().st_nlink == 1


def test_a_file_that_changes_on_the_way_is_not_kept(tmp_path):
    (path := tmp_path / "m.onnx").write_bytes(b"before")
    outbox, inbox = Outbox([job := job_of(Model(path))]), Inbox(tmp_path / "inbox")
    needed = outbox.pack([job.subject])[1].values()
    path.write_bytes(b"after")
    with pytest.raises(UnavailableError, match="changed"):
        inbox.receive("test", next(outbox.parcels(needed)))
    assert list(inbox.folder.iterdir()) == []
