import zlib

import numpy as np
import pytest

from registry.errors import InputError
from registry.recordings import DemoReader
from tests.helpers.demos import demo, observation, png_of, record

PLANES = np.random.default_rng(0).integers(0, 256, (6, 4, 5))
FIRST, SECOND = (png_of(part.transpose(1, 2, 0)) for part in (PLANES[:3], PLANES[3:]))


@pytest.fixture
def decoded(saved):
    def decode(shape, png, **options):
        reader = DemoReader(saved(demo([record(observation(shape, png=png, **options))] * 2)))
        return reader.observations[0], reader.read().observations[0][1] * 255

    return decode


@pytest.mark.parametrize("last", [False, True])
@pytest.mark.parametrize(
    ("mapping", "sources"),
    [
        ([], [[0, 1, 2]]),
        ([], [[0], [1], [2], [3]]),
        ([0, 0, 0, 1, 1, 1], [[0, 1, 2], [3, 4, 5]]),
        ([2, -1, 0, 1, -1, 0], [[2, 5], [3], [0]]),
    ],
)
def test_channels_are_mapped_in_either_order(decoded, mapping, sources, last):
    expected = np.stack([PLANES[group].mean(axis=0) for group in sources])
    expected = expected.transpose(1, 2, 0) if last else expected
    spec, image = decoded(expected.shape, FIRST + SECOND, mapping=mapping)
    assert (spec.png, spec.channels_last, spec.order_guessed) == (True, last, False)
    np.testing.assert_allclose(image, expected, atol=1e-4)


@pytest.mark.parametrize(("properties", "axes"), [([1, 2, 2], (2, 0, 1)), ([2, 2, 1], (0, 1, 2))])
def test_properties_decide_where_the_size_cannot(decoded, properties, axes):
    pixels = np.arange(27).reshape(3, 3, 3)
    _, image = decoded([3, 3, 3], png_of(pixels), properties=properties)
    np.testing.assert_allclose(image, pixels.transpose(axes), atol=1e-4)


def test_a_signature_inside_an_image_starts_no_other(decoded):
    chunk = b"prVt" + FIRST[:8]
    first = FIRST[:33] + b"\0\0\0\x08" + chunk + zlib.crc32(chunk).to_bytes(4, "big") + FIRST[33:]
    np.testing.assert_allclose(decoded([6, 4, 5], first + b"gap" + SECOND)[1], PLANES, atol=1e-4)


@pytest.mark.parametrize(("mode", "channels"), [("RGBA", 3), ("P", 3), ("L", 1), ("L", 3)])
def test_other_colour_types(decoded, mode, channels):
    gray = np.arange(20).reshape(4, 5) % 2 * 255
    data = png_of(gray, mode) * (channels if mode == "L" else 1)
    np.testing.assert_allclose(decoded([channels, 4, 5], data)[1], [gray] * channels, atol=1e-4)


@pytest.mark.parametrize(
    ("channels", "png", "mapping", "message"),
    [
        (2, FIRST, [0, 1], "2 entries for 3 PNG channels"),
        (2, FIRST, [0, 2, -1], "do not give each of its 2 channels"),
        (2, FIRST, [0, 1, 2], "do not give each of its 2 channels"),
        (4, FIRST, [], "do not give each of its 4 channels"),
        (3, FIRST[:-20], [], "cut short"),
        (3, FIRST[:45] + bytes(20) + FIRST[65:], [], "damaged"),
        (3, b"\xff\xd8 a JPEG" * 9, [], "not a PNG"),
        (1, png_of(np.zeros((4, 5)), "I;16"), [], "8 bits"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_images(decoded, channels, png, mapping, message):
    with pytest.raises(InputError, match=f"record 0: observation 0: .*{message}"):
        decoded([channels, 4, 5], png, mapping=mapping)
