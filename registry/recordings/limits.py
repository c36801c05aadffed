"""Sizes past which a file is refused, before anything is allocated for it."""

RECORD_BYTES = 2**28
RECORD_VALUES = 2**26
"""In all the observations of one agent, and in the PNGs of one observation."""
OBSERVATIONS = 4096
ACTIONS = 2**20
"""Continuous actions, and the choices in all discrete branches."""
ARRAY_BYTES = 2**33
"""What one call may return."""
RATIO = 10_000
ANY_RATIO_BELOW = 2**30
"""The arrays of a whole file, over its size. A blank image of 1024 by 1024 comes to 4,000."""
