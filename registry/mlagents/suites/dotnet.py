""".NET's seeded uniform stream, one value at a time, as an oracle for the runtime's own."""

from collections.abc import Iterator

_LIMIT = 2**31 - 1


def uniforms(seed: int) -> Iterator[float]:
    """Yield the stream for a seed up to 161,803,398, past which .NET's arithmetic overflows."""
    table = {55: 161803398 - abs(seed)}
    j, k = table[55], 1
    for i in range(1, 55):
        table[21 * i % 55] = k
        j, k = k, (j - k) % _LIMIT
    for i in list(range(1, 56)) * 4:
        table[i] = (table[i] - table[1 + (i + 30) % 55]) % _LIMIT
    first, second = 0, 21
    while True:
        first, second = first % 55 + 1, second % 55 + 1
        table[first] = (table[first] - table[second]) % _LIMIT
        yield table[first] / _LIMIT
