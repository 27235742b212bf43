"""Schedules kernels for a CPU."""

from tenfold.passes.entry import Entry

ENTRIES: dict[str, Entry] = {}
PIPELINES: dict[str, tuple[str, ...]] = {"schedule-for-cpu": ()}
