from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from registry.errors import InputError
from registry.mlagents.runtime.streams import NormalStream, UniformStream
from registry.mlagents.suites.dotnet import uniforms

counts = st.lists(st.integers(0, 150), min_size=1, max_size=5)


@given(st.integers(-161803398, 161803398), counts)
def test_uniform_stream_follows_the_scalar_recipe(seed, sizes):
    stream = UniformStream(seed)
    drawn = np.concatenate([stream.draw(size) for size in sizes])
    np.testing.assert_allclose(drawn, list(islice(uniforms(seed), sum(sizes))), rtol=1e-15)


@given(st.integers(-(2**31), 2**31 - 1), counts)
def test_normal_stream_ignores_how_draws_are_split(seed, sizes):
    stream = NormalStream(seed)
    drawn = np.concatenate([stream.draw(size) for size in sizes])
    np.testing.assert_allclose(drawn, NormalStream(seed).draw(sum(sizes)), rtol=1e-12)


def test_normal_stream_is_standard():
    drawn = NormalStream(2**31 - 1).draw(100_000)
    assert (drawn.mean(), drawn.std()) == pytest.approx((0, 1), abs=0.01)


def test_seed_must_fit_32_bits():
    with pytest.raises(InputError, match="32 bits"):
        UniformStream(2**31)
