import pytest

from tenfold.runtime.target import _cache_sizes, host, host_cpu


@pytest.mark.parametrize(("name", "vector_bytes"), [("avx2", 32), ("sse4", 16)])
def test_the_setting_limits_the_instruction_set(monkeypatch, name, vector_bytes):
    if name not in host().instruction_sets:
        pytest.skip(f"this CPU lacks {name}")
    monkeypatch.setenv("TENFOLD_CPU", name)
    limited = host_cpu.__wrapped__()
    assert (limited.vector_bytes, limited.vector_registers) == (vector_bytes, 16)
    assert limited.l2_bytes == host().l2_bytes


def test_a_bad_setting_is_refused_with_the_choices(monkeypatch):
    monkeypatch.setenv("TENFOLD_CPU", "avx3")
    with pytest.raises(ValueError, match=r"TENFOLD_CPU must be one of native.*not 'avx3'"):
        host_cpu.__wrapped__()


def test_cache_sizes_are_those_of_one_core(tmp_path):
    caches = ["1 Data 48K 3", "1 Instruction 32K 3", "2 Unified 4096K 00,000000ff", "3 Unified 32768K ffff"]
    for number, fields in enumerate([*caches, "2 Unified ? 1"]):
        (folder := tmp_path / f"index{number}").mkdir()
        for name, text in zip(("level", "type", "size", "shared_cpu_map"), fields.split(), strict=True):
            (folder / name).write_text(text + "\n")
    assert _cache_sizes(tmp_path) == {"l1_bytes": 48 << 10, "l2_bytes": 1 << 20, "l3_bytes": 32 << 20}
    assert _cache_sizes(tmp_path / "absent") == {}
