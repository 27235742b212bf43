"""The index of a dictionary or a set: open addressing with linear probing, over entries in insertion order.

A key is compared and hashed as a few *words*, which are equal just if Python finds the keys equal: 1, 1.0 and
True have the same ones. A word that a key lacks is 0. A slot holds the number of an entry plus one, or 0.
"""

from __future__ import annotations

import operator
import zlib
from collections.abc import Callable, Hashable
from functools import reduce
from numbers import Number
from typing import Any, TypeAlias

import numpy as np

from tenfold.dialects.dtypes import BOOL, INDEX, DType, kind
from tenfold.dialects.ten import Value
from tenfold.frontend.choices.alternatives import first_true
from tenfold.frontend.containers.encoding import (
    TAG,
    ConstantKind,
    Encoder,
    ItemKind,
    NumberKind,
    RecordKind,
    tag_of,
)
from tenfold.frontend.containers.rows import HOLE, ITEM, SLOTS, Fact, Field, Rows, index, repeat
from tenfold.frontend.flow.trace import flow_trace

Words: TypeAlias = dict[tuple[Hashable, ...], Value]
Reader: TypeAlias = Callable[[Field, DType], Value]

_NAN = "is NaN"
_GOLDEN_RATIO = 0x9E3779B97F4A7C15


class Unhashable(Exception):
    """Only Python can compare such a key."""


def _words(rows: Rows, read: Reader, at: Field = ITEM, name: tuple[Hashable, ...] = ()) -> Words:
    kinds, code = rows.kinds.get(at, ()), flow_trace().containers.code
    options = [_words_of_kind(x, rows, read, at, name) for x in kinds]
    if len(options) < 2:
        return options[0] if options else {}
    tag, zero = read(tag_of(at), TAG), index(0)
    whens = [tag.equal(code(x)) for x in kinds]
    names = dict.fromkeys(x for option in options for x in option)
    return {
        x: first_true([(w, each.get(x, zero)) for w, each in zip(whens, options, strict=True)]) for x in names
    }


def _words_of_kind(own: ItemKind, rows: Rows, read: Reader, at: Field, name: tuple[Hashable, ...]) -> Words:
    match own:
        case NumberKind() if kind(own.dtype) in "biu":
            return {name: read((*at, own.dtype), own.dtype).cast(INDEX)}
        case NumberKind() if kind(own.dtype) == "f":
            x = read((*at, own.dtype), own.dtype).cast(np.float64)
            is_whole = x.apply("floor").equal(x) & (abs(x) < 2.0**63)
            return {
                name: is_whole.select(x, 0.0).cast(INDEX),
                (*name, "fraction"): is_whole.select(0, x.bitcast(INDEX)),
                (*name, _NAN): x.apply("isnan").cast(INDEX),
            }
        case ConstantKind(value=value) if _is_equal_only_to_itself(value):
            return {(*name, "kind"): index(1 + flow_trace().containers.code(own))}
        case RecordKind() if own.cls is list or (type(own) is RecordKind and issubclass(own.cls, tuple)):
            parts = (_words(rows, read, (*at, own, key), (*name, key)) for key in own.keys)
            return reduce(
                operator.or_, parts, {(*name, "kind"): index(-1 - 2 * len(own.keys) - (own.cls is list))}
            )
    raise Unhashable


def _is_equal_only_to_itself(value: Any) -> bool:
    return type(value) in (str, bytes) or not (
        isinstance(value, Number | str) or "__eq__" in vars(type(value))
    )


def words_of(key: Any, rows: Rows) -> Words:
    encoder = Encoder(Rows(list, *rows.suspects))
    fields = encoder.fields([key])
    return _words(
        encoder.rows, lambda at, dtype: fields[at].reshape(()) if at in fields else index(0).cast(dtype)
    )


def _words_at(rows: Rows, entry: Value) -> Words:
    return _words(rows, lambda at, dtype: rows.scalar(at, entry, dtype))


def _are_equal(these: Words, those: Words) -> Value:
    zero, holds = index(0), flow_trace().builder.constant(True)
    for name in these | those:
        holds &= these.get(name, zero).equal(zero if name[-1:] == (_NAN,) else those.get(name, zero))
    return holds


def _hash(words: Words) -> Value:
    total = flow_trace().builder.constant(0, np.uint64)
    for name, word in words.items():
        total += word.cast(np.uint64) * ((_GOLDEN_RATIO * (2 * zlib.crc32(repr(name).encode()) + 1)) % 2**64)
    return (((total ^ (total >> 32)) * _GOLDEN_RATIO) >> 24).cast(INDEX)


def matches(rows: Rows, key: Any) -> Value | None:
    """For each row, whether it equals the key. None if words cannot tell."""
    try:
        found = _are_equal(words_of(key, rows), _words(rows, rows.whole))
    except Unhashable:
        return None
    return (found & ~rows.whole(HOLE, BOOL)).broadcast((rows.size,))


def find(rows: Rows, words: Words) -> tuple[Value, Value]:
    """The key's entry, or -1. In that case also the free slot where it belongs."""
    mask, slots = rows.counter("mask"), rows.pools[SLOTS]

    def probe(slot: Value, _: Value) -> tuple[Value, list[Value]]:
        slot = (slot + 1) & mask
        entry = slots.scalar(ITEM, slot) - 1
        safe = entry.apply("maximum", 0)
        is_other = ~_are_equal(words, _words_at(rows, safe)) | rows.scalar(HOLE, safe, BOOL)
        return (entry >= 0) & is_other, [slot, entry]

    slot, entry = repeat(flow_trace().builder.constant(True), [_hash(words) & mask, index(0)], probe)
    return entry, slot


def occupy(rows: Rows, slot: Value, entry: Value) -> None:
    rows.pool(SLOTS).write(slot, {ITEM: (entry + 1).reshape((1,))})
    rows.counters["occupied"] = rows.counter("occupied") + 1


def is_crowded(rows: Rows) -> Value:
    return rows.counter("occupied") * 2 > rows.counter("mask")


def build_index(rows: Rows) -> None:
    """For a draft. At least three quarters of the slots are free afterwards."""
    rows.compact()
    rows.make_endless()
    mask, length = rows.length * 4 | 7, rows.length
    for shift in 1, 2, 4, 8, 16, 32:
        mask |= mask >> shift
    slots = rows.pools[SLOTS] = Rows(list)
    slots.write(index(0), {ITEM: index(0).reshape((1,))})

    def insert(table: Rows, entry: Value) -> tuple[Value, list[Value]]:
        def probe(slot: Value) -> tuple[Value, list[Value]]:
            return table.scalar(ITEM, following := (slot + 1) & mask).not_equal(0), [following]

        (slot,) = repeat(flow_trace().builder.constant(True), [_hash(_words_at(rows, entry)) & mask], probe)
        table.write(slot, {ITEM: (entry + 1).reshape((1,))})
        return entry + 1 < length, [entry + 1]

    slots.repeat(length > 0, [index(0)], insert)
    rows.counters |= {"mask": mask, "occupied": length}
    rows.facts |= Fact.INDEXED
