"""Maps kernels to a GPU's grid."""

from tenfold.passes.entry import Entry

ENTRIES: dict[str, Entry] = {}
PIPELINES: dict[str, tuple[str, ...]] = {"schedule-for-gpu": ()}
