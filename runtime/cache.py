"""The disk cache: bytes by key, bounded in size and private to its user.

An entry is one file that begins with the digest of its key and contents. It appears by a rename, so nobody
sees half of one and no process takes a lock. Whatever goes wrong here counts as a miss.
"""

import hashlib
import mmap
import os
import re
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import llvmlite.binding as llvm
import numpy as np

from tenfold.runtime.version import VERSION

__all__ = ["capacity", "key_of", "read", "remember", "stamp", "write"]

DEFAULT_MEGABYTES = 256
SHELVES = 16
"""Each folder holds its share of the capacity, so that making room scans only a part of the cache."""

_OWN_PACKAGES = ("tenfold", "tenfold.dialects", "tenfold.passes", "tenfold.runtime")
_DIGEST_BYTES = hashlib.sha256().digest_size
_BLOCK_BYTES = 4096
_ENTRY_OR_DRAFT = re.compile(r"[0-9a-f]{64}(\.[0-9a-f]{16})?")


def capacity() -> int:
    """In bytes. Zero turns the cache off."""
    setting = os.environ.get("TENFOLD_CACHE_MB", "").strip() or str(DEFAULT_MEGABYTES)
    if not setting.isdecimal():
        raise ValueError(
            f"TENFOLD_CACHE_MB must be a whole number, not {setting!r}. With 0 there is no disk cache."
        )
    return int(setting) << 20


def key_of(*parts: object) -> str:
    """Stands for the `repr` of the parts, and for the software that works on them."""
    return hashlib.sha256(_software() + repr(parts).encode()).hexdigest()


def remember(key: str, build: Callable[[], bytes]) -> bytes:
    if (contents := read(key)) is None:
        write(key, contents := build())
    return contents


def read(key: str) -> bytes | None:
    if not (most := capacity() // SHELVES):
        return None
    with suppress(OSError), open(_path(key), "rb", opener=_open_privately) as file:
        facts = os.fstat(file.fileno())
        if stat.S_ISREG(facts.st_mode) and _is_private(facts) and facts.st_size <= most:
            digest, contents = file.read(_DIGEST_BYTES), file.read()
            if digest == _digest(key, contents):
                with suppress(OSError):
                    os.utime(file.fileno())  # The time of the last use decides what is evicted.
                return contents
    return None


def write(key: str, contents: bytes) -> None:
    room = capacity() // SHELVES - _on_disk(_DIGEST_BYTES + len(contents))
    if room < 0:
        return
    with suppress(OSError):
        path = _path(key)
        path.parent.parent.mkdir(0o700, parents=True, exist_ok=True)
        path.parent.mkdir(0o700, exist_ok=True)
        if not _is_private(path.parent.lstat()):
            return
        _evict(path.parent, room)
        draft = path.with_suffix(f".{os.urandom(8).hex()}")
        try:
            with open(draft, "xb", opener=_open_privately) as file:
                file.write(_digest(key, contents) + contents)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def _path(key: str) -> Path:
    caches = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    root = os.path.expanduser(os.environ.get("TENFOLD_CACHE_DIR") or os.path.join(caches, "tenfold"))
    if root.startswith("~"):
        raise FileNotFoundError("This user has no home.")
    return Path(root, key[0], key)


def _open_privately(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600)


def _is_private(facts: os.stat_result) -> bool:
    """An entry is code that this process will run, so nobody else may have been able to write it."""
    return facts.st_uid == os.geteuid() and not facts.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _digest(key: str, contents: bytes) -> bytes:
    return hashlib.sha256(key.encode() + contents).digest()


def _on_disk(size: int) -> int:
    return size + -size % _BLOCK_BYTES


def _evict(shelf: Path, room: int) -> None:
    """Keep the latest files that fit in `room`. The drafts of killed writers age like any entry."""
    files = []
    with os.scandir(shelf) as entries:
        for entry in entries:
            if _ENTRY_OR_DRAFT.fullmatch(entry.name):
                with suppress(FileNotFoundError):
                    facts = entry.stat(follow_symlinks=False)
                    files.append((facts.st_mtime_ns, facts.st_size, entry.path))
    for _, size, path in sorted(files, reverse=True):
        if (room := room - _on_disk(size)) < 0:
            with suppress(OSError):
                os.unlink(path)


@cache
def stamp(package: str) -> tuple[int, int] | None:
    """Changes when another version of a package is installed, and needs no import to tell."""
    with suppress(OSError, ValueError):
        if (spec := find_spec(package)) is not None and spec.origin is not None:
            facts = os.stat(spec.origin)
            return facts.st_mtime_ns, facts.st_size
    return None


@cache
def _software() -> bytes:
    """The numerical libraries count too, because they fold constants."""
    versions = VERSION, llvm.llvm_version_info, np.__version__, sys.version, sys.abiflags, mmap.PAGESIZE
    libraries = [stamp(name) for name in ("llvmlite", "xdsl", "ml_dtypes", "scipy")]
    specs = filter(None, map(find_spec, _OWN_PACKAGES))
    folders = (folder for spec in specs for folder in spec.submodule_search_locations or ())
    sources = sorted({source for folder in folders for source in _sources(folder)})
    return hashlib.sha256(repr((versions, libraries, sources)).encode()).digest()


def _sources(folder: str) -> Iterator[tuple[str, int, int]]:
    """In a checkout, Tenfold changes while its version does not."""
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.endswith(".py"):
                with suppress(OSError):
                    yield entry.name, entry.stat().st_mtime_ns, entry.stat().st_size
            elif entry.name != "__pycache__" and entry.is_dir(follow_symlinks=False):
                yield from _sources(entry.path)
