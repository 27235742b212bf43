import os
import signal
import subprocess
import sys

import pytest

from tenfold.runtime import cache

KEY = cache.key_of("an entry")


def files(folder):
    return sorted(folder.glob("*/*"))


@pytest.fixture
def entry(disk_cache):
    cache.write(KEY, b"contents")
    (path,) = files(disk_cache)
    return path


def test_an_entry_is_built_once_and_only_its_user_can_see_it(disk_cache, entry):
    assert cache.remember(KEY, pytest.fail) == b"contents"
    assert cache.read(cache.key_of("another")) is None
    assert [path.stat().st_mode & 0o777 for path in (disk_cache, entry.parent, entry)] == [
        0o700,
        0o700,
        0o600,
    ]


def link_elsewhere(path):
    path.symlink_to(path.replace(path.with_name("elsewhere")))


DAMAGE = {
    "empty": lambda path: path.write_bytes(b""),
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:-1]),
    "changed": lambda path: path.write_bytes(path.read_bytes().replace(b"contents", b"Contents")),
    "huge": lambda path: os.truncate(path, 1 << 40),
    "open to others": lambda path: path.chmod(0o666),
    "a link": link_elsewhere,
    "a pipe": lambda path: (path.unlink(), os.mkfifo(path)),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_entry_is_built_again(entry, damage):
    DAMAGE[damage](entry)
    assert cache.remember(KEY, lambda: b"fresh") == b"fresh"
    assert cache.read(KEY) == b"fresh"


def test_an_entry_under_another_name_is_not_believed(entry):
    other = KEY[0] + "0" * 63
    entry.rename(entry.with_name(other))
    assert cache.read(other) is None


def test_the_cache_of_another_user_is_neither_read_nor_written(entry, monkeypatch):
    before = entry.read_bytes()
    monkeypatch.setattr(os, "geteuid", lambda: entry.stat().st_uid + 1)
    assert cache.remember(KEY, lambda: b"fresh") == b"fresh"
    assert entry.read_bytes() == before


def test_a_cache_that_cannot_be_written_is_done_without(entry, monkeypatch):
    entry.unlink()
    entry.mkdir()
    assert cache.remember(KEY, lambda: b"fresh") == b"fresh"
    assert list(entry.parent.iterdir()) == [entry]
    monkeypatch.setenv("TENFOLD_CACHE_DIR", os.path.join(os.devnull, "cache"))
    assert cache.remember(KEY, lambda: b"fresh") == b"fresh"


def test_the_size_is_bounded_and_what_is_in_use_stays(disk_cache, entry, monkeypatch):
    monkeypatch.setenv("TENFOLD_CACHE_MB", "1")
    (stranger := entry.with_name("notes.txt")).write_text("not an entry")
    (draft := entry.with_suffix("." + "0" * 16)).write_text("of a writer that was killed")
    for number in range(400):
        for path in set(entry.parent.iterdir()) - {entry}:
            os.utime(path, ns=(0, path.stat().st_mtime_ns - 10**9))  # File times are coarse.
        assert cache.read(KEY) == b"contents"
        cache.write(cache.key_of(number), bytes(10_000))
    assert 1 << 19 < sum(path.stat().st_size for path in files(disk_cache)) <= 1 << 20
    assert stranger.exists() and not draft.exists()
    cache.write(large := cache.key_of("large"), bytes(1 << 17))
    assert cache.read(large) is None


def test_the_size_setting(disk_cache, monkeypatch):
    monkeypatch.setenv("TENFOLD_CACHE_MB", "0")
    cache.write(KEY, b"contents")
    assert not disk_cache.exists()
    monkeypatch.setenv("TENFOLD_CACHE_MB", "1G")
    with pytest.raises(ValueError, match="TENFOLD_CACHE_MB must be a whole number"):
        cache.read(KEY)


def test_a_change_of_source_changes_every_key(tmp_path, monkeypatch):
    (source := tmp_path / "checkout" / "inner" / "module.py").parent.mkdir(parents=True)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(cache, "_OWN_PACKAGES", ("checkout",))
    monkeypatch.setattr(cache, "_software", cache._software.__wrapped__)
    keys = []
    for text, time in (("x = 1", 1), ("x = 1", 1), ("x = 2", 2), ("x = 22", 2)):
        source.write_text(text)
        os.utime(source, (time, time))
        keys.append(cache.key_of())
    assert keys[0] == keys[1] and len(set(keys)) == 3


def test_a_writer_that_is_killed_leaves_the_old_entry(entry):
    script = f"""
import resource, signal
from tenfold.runtime import cache
signal.signal(signal.SIGXFSZ, lambda *_: signal.raise_signal(signal.SIGKILL))
resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
cache.write({KEY!r}, bytes(100_000))
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    assert sorted(path.stat().st_size for path in entry.parent.iterdir()) == [40, 50_000]
    assert cache.read(KEY) == b"contents"
