"""This machine's peak rates, measured with small generated loops on as many threads as kernels use."""

import ctypes
import statistics
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, reduce
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from tenfold.dialects.dtypes import DType
from tenfold.performance.counts import Counts
from tenfold.runtime import loader
from tenfold.runtime.cores import thread_count
from tenfold.runtime.scaffold import I64, PTR, VOID, advance, call, counted, export, mangled
from tenfold.runtime.target import host

_CHAINS = 12
"""Independent vectors in flight: enough to hide the latency of two pipelines, and to fit 16 registers."""
_SECONDS, _TRIAL_SECONDS, _FEWEST_TRIALS = 0.03, 0.0004, 7
_LEAST_BYTES, _MOST_BYTES = 1 << 14, 1 << 29
_PROBE = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)
"""Takes memory, its length in vectors, and how many rounds to make."""


class Roof(NamedTuple):
    """The two limits on a kernel's speed, for each second."""

    operations: float
    bytes: float

    def least_seconds(self, counts: Counts) -> float:
        return max(counts.operations / self.operations, counts.bytes / self.bytes)

    def is_bound_by_memory(self, counts: Counts) -> bool:
        return counts.intensity < self.operations / self.bytes


def roof(counts: Counts) -> Roof:
    """With the bandwidth of whichever cache holds all that the kernel touches."""
    return Roof(peak_arithmetic(counts.dtype), peak_bandwidth(counts.footprint))


@cache
def peak_arithmetic(dtype: DType) -> float:
    """Operations a second on float32 or float64, with a multiply-add counted as two."""
    vector_bytes = host().vector_bytes
    rounds = _rounds_per_second(f"arithmetic{dtype.itemsize}", _CHAINS * vector_bytes)
    return rounds * 2 * _CHAINS * vector_bytes / dtype.itemsize


def peak_bandwidth(footprint: int = _MOST_BYTES) -> float:
    """Bytes read and written a second, going over `footprint` bytes again and again."""
    # Rounding down errs towards the faster cache, so that the result stays an upper limit.
    return _bandwidth(1 << (min(max(footprint, _LEAST_BYTES), _MOST_BYTES).bit_length() - 1))


@cache
def _bandwidth(footprint: int) -> float:
    step = _CHAINS * host().vector_bytes
    share = max(footprint // thread_count() // step, 1) * step
    return share * max(_rounds_per_second("read", share), 2 * _rounds_per_second("update", share))


def _rounds_per_second(name: str, nbytes: int) -> float:
    """Over all threads, each of which has `nbytes` of its own."""
    probe, threads, vector_bytes = _PROBE(_probes()[name]), thread_count(), host().vector_bytes
    blocks = [np.full(nbytes + vector_bytes, 0, np.uint8) for _ in range(threads)]
    starts = [block.ctypes.data + -block.ctypes.data % vector_bytes for block in blocks]

    def seconds(start: int, rounds: int) -> float:
        began = time.perf_counter()
        probe(start, nbytes // vector_bytes, rounds)
        return time.perf_counter() - began

    def rate(start: int) -> float:
        together.wait()
        # Most brief trials escape other processes, so their median holds up on a busy machine too.
        trials: list[float] = []
        deadline = time.perf_counter() + _SECONDS
        while len(trials) < _FEWEST_TRIALS or time.perf_counter() < deadline:
            trials.append(seconds(start, rounds))
        return rounds / statistics.median(trials)

    rounds, together = 1, threading.Barrier(threads)
    while min(seconds(starts[0], rounds), seconds(starts[0], rounds)) < _TRIAL_SECONDS:
        rounds *= 2
    with ThreadPoolExecutor(threads) as pool:
        return sum(pool.map(rate, starts))


@cache
def _probes() -> loader.NativeCode:
    module, width = ir.Module("probes"), host().vector_bytes
    words = ir.VectorType(I64, width // 8)
    probes: dict[str, tuple[Callable[..., None], ir.VectorType]] = {
        "arithmetic4": (_multiply_add, ir.VectorType(ir.FloatType(), width // 4)),
        "arithmetic8": (_multiply_add, ir.VectorType(ir.DoubleType(), width // 8)),
        "read": (_read, words),
        "update": (_update, words),
    }
    for name, (emit, vector) in probes.items():
        code = export(module, name, VOID, [PTR, I64, I64])
        emit(code, vector, *code.function.args)
        code.ret_void()
    return loader.link(module, probes)


def _places(code: ir.IRBuilder, vector: ir.VectorType, memory: ir.Value, first: Any = 0) -> list[ir.Value]:
    return [advance(code, advance(code, memory, first, vector), n, vector) for n in range(_CHAINS)]


def _multiply_add(code: ir.IRBuilder, vector: Any, memory: ir.Value, _: ir.Value, rounds: ir.Value) -> None:
    places = _places(code, vector, memory)
    values = [code.load(place, typ=vector) for place in places]
    with counted(code, 0, rounds, carried=values) as loop:
        name = f"llvm.fmuladd.{mangled(vector)}"
        loop.carried = [call(code, name, vector, [x, values[0], values[1]]) for x in loop.carried]
    for value, place in zip(loop.carried, places, strict=True):
        code.store(value, place)


def _read(code: ir.IRBuilder, vector: Any, memory: ir.Value, length: ir.Value, rounds: ir.Value) -> None:
    with counted(code, 0, rounds):
        with counted(code, 0, length, _CHAINS, [vector(None)] * _CHAINS) as loop:
            places = zip(loop.carried, _places(code, vector, memory, loop.index), strict=True)
            loop.carried = [code.add(total, code.load(place, typ=vector)) for total, place in places]
        code.store(reduce(code.add, loop.carried), memory)


def _update(code: ir.IRBuilder, vector: Any, memory: ir.Value, length: ir.Value, rounds: ir.Value) -> None:
    with counted(code, 0, rounds), counted(code, 0, length, _CHAINS) as loop:
        for place in _places(code, vector, memory, loop.index):
            code.store(code.add(code.load(place, typ=vector), vector([1] * vector.count)), place)
