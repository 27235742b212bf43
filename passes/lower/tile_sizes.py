"""The sizes on which `tile-prologues` and `tile-chains` must agree."""

LARGE_BYTES = 1 << 20
"""A smaller array is still in a core's cache when the next kernel comes to it."""
TILE_BYTES = 1 << 19
FEWEST_TILES = 8
