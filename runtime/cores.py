"""How many threads to use."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

__all__ = ["MOST_THREADS", "thread_count"]

MOST_THREADS = 1024


def thread_count() -> int:
    """`TENFOLD_NUM_THREADS`, or else the tightest of `OMP_NUM_THREADS`, the affinity and the CPU quota."""
    setting = os.environ.get("TENFOLD_NUM_THREADS", "").strip()
    if not setting:
        return min(MOST_THREADS, _usable_cores(), *_openmp_limit(), *_quotas(Path("/")))
    if not setting.isdecimal() or not 1 <= int(setting) <= MOST_THREADS:
        raise ValueError(
            f"TENFOLD_NUM_THREADS must be a whole number from 1 to {MOST_THREADS}, not {setting!r}. "
            "Unset it to use every available core."
        )
    return int(setting)


def _usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _openmp_limit() -> Iterator[int]:
    # The setting is a list with one entry for each level of nesting. It is not ours to reject.
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if outermost.isdecimal() and int(outermost):
        yield int(outermost)


def _quotas(root: Path) -> Iterator[int]:
    """The cores allowed by each control group that this process is in, or that encloses one."""
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers:
            mount, files = root / "sys/fs/cgroup", ["cpu.max"]
        elif "cpu" in controllers.split(","):
            mount, files = root / "sys/fs/cgroup/cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        innermost = Path(group.lstrip("/"))
        for folder in (innermost, *innermost.parents):
            match " ".join(_read(mount / folder / file) for file in files).split():
                case [quota, period] if quota.isdecimal():
                    yield math.ceil(int(quota) / int(period))


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""
