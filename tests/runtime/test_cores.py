import os

import pytest

from tenfold.runtime import cores


@pytest.fixture(autouse=True)
def eight_cores(monkeypatch):
    monkeypatch.setattr(cores.os, "sched_getaffinity", lambda _: set(range(8)), raising=False)
    monkeypatch.delenv("TENFOLD_NUM_THREADS", raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)


@pytest.mark.parametrize(
    ("ours", "openmp", "quotas", "expected"),
    [
        ("", "", [], 8),
        ("12", "2", [3], 12),
        ("", "2", [3], 2),
        ("", "4,2", [], 4),
        ("", "64", [], 8),
        ("", "junk", [5, 3], 3),
        ("", "0", [], 8),
    ],
)
def test_settings(monkeypatch, ours, openmp, quotas, expected):
    monkeypatch.setenv("TENFOLD_NUM_THREADS", ours)
    monkeypatch.setenv("OMP_NUM_THREADS", openmp)
    monkeypatch.setattr(cores, "_quotas", lambda _: quotas)
    assert cores.thread_count() == expected


@pytest.mark.parametrize("setting", ["0", "-1", "two", "1.5", "100000"])
def test_a_bad_setting_is_named(monkeypatch, setting):
    monkeypatch.setenv("TENFOLD_NUM_THREADS", setting)
    with pytest.raises(ValueError, match=f"TENFOLD_NUM_THREADS must be .* not '{setting}'"):
        cores.thread_count()


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("", {}, []),
        ("0::/", {"cpu.max": "max 100000"}, []),
        ("0::/a/b", {"a/b/cpu.max": "400000 100000", "a/cpu.max": "150000 100000"}, [4, 2]),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, []),
        ("2:pids:/\n1:cpu,cpuacct:/x", {"cpu/cpu.cfs_quota_us": "500", "cpu/cpu.cfs_period_us": "1000"}, [1]),
    ],
)
def test_control_group_quotas(tmp_path, groups, files, expected):
    files = {"proc/self/cgroup": groups} | {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(cores._quotas(tmp_path)) == expected


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_a_process_that_is_bound_to_one_cpu_gets_one_thread(monkeypatch):
    monkeypatch.undo()
    monkeypatch.delenv("TENFOLD_NUM_THREADS", raising=False)
    allowed = os.sched_getaffinity(0)
    try:
        os.sched_setaffinity(0, [min(allowed)])
        assert cores.thread_count() == 1
    finally:
        os.sched_setaffinity(0, allowed)
