import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from registry.errors import BoundsError, ShapeError, TensorTypeError
from registry.mlagents.runtime.agents import AgentTable, Batch

requests = st.lists(st.tuples(st.sampled_from([-(2**63), 0, 7, 2**62]), st.booleans()), max_size=6)


@given(st.lists(requests, max_size=6))
def test_table_acts_like_a_dict_updated_request_by_request(steps):
    table, known = AgentTable(1, np.int64), {}
    for number, step in enumerate(steps, start=1):
        recalled, deciding = [], []
        for row, (agent, done) in enumerate(step):
            if done:
                known.pop(agent, None)
                deciding = [earlier for earlier in deciding if step[earlier][0] != agent]
            else:
                deciding.append(row)
            recalled.append(known.get(agent, 0))
        known |= {step[row][0]: 10 * number + row for row in deciding}

        batch = Batch([agent for agent, _ in step], [done for _, done in step])
        assert table.recall(batch)[:, 0].tolist() == recalled
        assert batch.deciding.tolist() == deciding
        table.remember(batch, 10 * number + batch.deciding[:, None])
        assert len(table) == len(known)


@pytest.mark.parametrize(
    ("ids", "done", "error"),
    [
        ([1.5], None, TensorTypeError),
        (["a"], None, TensorTypeError),
        ([2**63], None, BoundsError),
        ([[1]], None, ShapeError),
        ([1, 2], [True], ShapeError),
        ([1], [1], TensorTypeError),
    ],
)
def test_bad_ids_and_flags_are_refused(ids, done, error):
    with pytest.raises(error):
        Batch(ids, done)
