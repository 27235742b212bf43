"""Fast Fourier transforms, with one transform in each lane.

The passes are Stockham's, which sort as they go. A lone transform is cut into the columns of a matrix, and
then its rows, which fill the lanes: Bailey's four-step method. Both are in Van Loan, "Computational
Frameworks for the Fast Fourier Transform", 1992.
"""

import math
from functools import partial

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from tenfold.codegen.elements.complex_arithmetic import join, parts
from tenfold.codegen.elements.toolkit import is_finite, multiply_add
from tenfold.codegen.llvm.lanes import memory_type
from tenfold.codegen.llvm.lanes.sizes import Sizes
from tenfold.codegen.llvm.routines.batches import MOST_LOCAL_BYTES, Batches, Operand, Part, ProblemGroup
from tenfold.codegen.llvm.routines.writer import RoutineWriter, Vectors
from tenfold.dialects.affine.sizes import is_symbolic
from tenfold.dialects.dtypes import NAMES, DType, real_dtype
from tenfold.dialects.ten import Value
from tenfold.dialects.ten.routines.fourier import Fourier
from tenfold.dialects.ten.routines.routine import complex_dtype
from tenfold.runtime.scaffold import I64, PTR, VOID, define, i64, splat

_RADICES = 8, 4, 2, 3, 5, 7, 11, 13
_LONGEST_TABLE = 4096


def emit(batches: Batches, routine: Fourier, source: Operand, target: Operand) -> bool:
    if routine.axis == -2:
        source, target = source.transposed, target.transposed
    points, dtype = (target if routine.function == "irfft" else source).shape[-1], complex_dtype(source.dtype)
    is_real, rank = routine.function in ("rfft", "irfft"), len(source.shape) - 1
    if is_symbolic(points) or (is_real and points % 2) or _radices(points) is None or points < 2:
        return False
    lanes = batches.lanes_for(source.shape[:-1], real_dtype(dtype).itemsize)
    all_lanes = batches.target.vector_bytes // real_dtype(dtype).itemsize

    def fits(length: int, lanes: int) -> bool:
        return length <= _LONGEST_TABLE and 3 * length * lanes * dtype.itemsize <= MOST_LOCAL_BYTES

    def run(algorithm: partial[None], arrays: list[Operand], lanes: int, *, along_last: bool = False) -> None:
        length = arrays[0].shape[-1]
        work = 4 * length * (2 + length.bit_length())
        batches.run(algorithm, arrays, rank + along_last, lanes=lanes, work=work, along_last=along_last)

    is_inverse, rows = routine.function == "ifft", _nearest_factor(points)
    if not is_real and (lanes == 1 or not fits(points, lanes)) and 2 * rows >= all_lanes:
        if not fits(points // rows, all_lanes):
            return False
        columns, middle = (
            source.split(rank, rows, points // rows).transposed,
            target.split(rank, points // rows, rows),
        )
        run(
            partial(_complex, is_inverse=is_inverse, whole=points),
            [columns, middle],
            all_lanes,
            along_last=True,
        )
        run(partial(_complex, is_inverse=is_inverse), [middle.transposed] * 2, all_lanes, along_last=True)
    elif fits(points // (1 + is_real), lanes):
        algorithms = {"rfft": partial(_of_real), "irfft": partial(_to_real)}
        run(
            algorithms.get(routine.function, partial(_complex, is_inverse=is_inverse)),
            [source, target],
            lanes,
        )
    else:
        return False
    return True


def _radices(points: int) -> list[int] | None:
    found = []
    for radix in _RADICES:
        while points % radix == 0:
            points //= radix
            found.append(radix)
    return found if points == 1 else None


def _nearest_factor(points: int) -> int:
    return next(x for x in range(math.isqrt(points), 0, -1) if points % x == 0)


def _roots(turns: NDArray[np.int64], points: int) -> NDArray[np.complex128]:
    """`exp(-2 pi i turns / points)`. The angle is reduced in integers, so the axes' roots are exact."""
    quarters, rest = np.divmod(4 * turns + points // 2, points)
    angle = np.pi / 2 * (rest - points // 2) / points
    return (np.cos(angle) - 1j * np.sin(angle)) * np.array([1, -1j, -1, 1j])[quarters % 4]


def _table(w: RoutineWriter, points: int, dtype: DType, count: int, step: int = 1) -> ir.Value:
    name = f"roots.{points}.{count}.{step}.{NAMES[dtype]}"
    return w.table(name, lambda: _roots(step * np.arange(count), points).astype(dtype))


def _scaled(z: Value, factor: Value | float) -> Value:
    x, y = parts(z)
    return join(x * factor, y * factor)


def _turned(z: Value) -> Value:
    """Times `-i`."""
    x, y = parts(z)
    return join(y, -x)


def _butterfly(xs: list[Value]) -> list[Value]:
    """The transform of a power of two, or an odd number, of values in registers."""
    count = len(xs)
    roots = _roots(np.arange(count), count)
    if count % 2 == 0:
        even, odd = _butterfly(xs[::2]), _butterfly(xs[1::2])
        odd = [x if k == 0 else _turned(x) if 4 * k == count else x * roots[k] for k, x in enumerate(odd)]
        return [*map(Value.__add__, even, odd), *map(Value.__sub__, even, odd)]
    pairs = [(xs[j] + xs[-j], _turned(xs[j] - xs[-j])) for j in range(1, count // 2 + 1)]
    ys = [sum((both for both, _ in pairs), xs[0])] * count
    for k in range(1, count // 2 + 1):
        cosines, sines = xs[0], None
        for j, (both, apart) in enumerate(pairs, 1):
            root = roots[j * k % count]
            cosines = _plus_scaled(cosines, both, root.real)
            sines = _scaled(apart, -root.imag) if sines is None else _plus_scaled(sines, apart, -root.imag)
        assert sines is not None
        ys[k], ys[-k] = cosines + sines, cosines - sines
    return ys


def _plus_scaled(total: Value, z: Value, factor: float) -> Value:
    return join(*(multiply_add(x, factor, y) for x, y in zip(parts(z), parts(total), strict=True)))


def _pass(outer: RoutineWriter, radix: int, dtype: DType, *, is_last: bool) -> ir.Function:
    """Turns `stride` transforms of `radix * count` points into `radix * stride` of `count` points.

    The last pass has no twiddle factors, and scales.
    """
    module, real = outer.code.module, real_dtype(dtype)
    if (name := f"fft.{radix}.{NAMES[dtype]}.x{outer.lanes}{'.last' * is_last}") in module.globals:
        return module.globals[name]
    code = define(module, name, VOID, [PTR] * 5 + [I64, I64, memory_type(dtype)])
    code.function.attributes.add("noinline")
    w = RoutineWriter(Sizes(code), outer.target, outer.lanes)
    *pointers, roots, _, _, scale = code.function.args
    source, target = (Vectors(w, tuple(pointers[n : n + 2]), dtype) for n in (0, 2))
    count, stride = map(w.integer, code.function.args[5:7])
    factor = w.builder.wrap([splat(code, scale, w.lanes)], real)
    for p in w.range(count):
        twiddles = [] if is_last else [w.shared(roots, p * stride * k, dtype) for k in range(1, radix)]
        for q in w.range(stride):
            ys = _butterfly([source[q + stride * (p + count * j)] for j in range(radix)])
            ys = (
                [_scaled(y, factor) for y in ys]
                if is_last
                else [ys[0], *map(Value.__mul__, ys[1:], twiddles)]
            )
            for k, y in enumerate(ys):
                target[q + stride * (p * radix + k)] = y
    code.ret_void()
    return code.function


def _transformed(group: ProblemGroup, x: Vectors, points: int, *, is_inverse: bool, scale: float) -> Vectors:
    """Overwrites `x`. With its parts exchanged, a forward transform is an inverse one."""
    w, radices, stride = group.writer, _radices(points), 1
    other, roots = w.local(points + 1, x.dtype), _table(w, points, x.dtype, points)
    for radix in radices or [1]:
        function = _pass(w, radix, x.dtype, is_last=stride * radix == points)
        pointers = [part for each in (x, other) for part in (each.swapped if is_inverse else each).parts]
        sizes = i64(points // stride // radix), i64(stride)
        w.code.call(
            function, [*pointers, roots, *sizes, memory_type(x.dtype)(float(real_dtype(x.dtype).type(scale)))]
        )
        x, other, stride = other, x, stride * radix
    # The first is the sum of all. Which infinities become NaN depends on the algorithm.
    group.require(is_finite(parts(x[0])[0]) & is_finite(parts(x[0])[1]))
    return x


def _complex(group: ProblemGroup, source: Part, target: Part, *, is_inverse: bool, whole: int = 0) -> None:
    """If this is the first step of a transform of `whole` points, it applies the twiddle factors too."""
    w, (points,), x = group.writer, source.array.shape, source.read()
    if x.dtype.kind != "c":
        real, x = x, w.local(points, complex_dtype(x.dtype))
        for n in w.range(points):
            x[n] = real[n]
    y = _transformed(group, x, points, is_inverse=is_inverse, scale=1 / points if is_inverse else 1)
    if whole:
        _twiddle(group, y.swapped if is_inverse else y, points, whole)
    target.write(y)


def _twiddle(group: ProblemGroup, y: Vectors, points: int, whole: int) -> None:
    """Multiplies row `k` of column `c` by root `k * c`. Three short tables stand for one of `whole` roots."""
    w, dtype, step = group.writer, y.dtype, 1 << whole.bit_length() // 2

    def by_lane() -> NDArray[np.floating]:
        roots = _roots(np.outer(np.arange(points), np.arange(w.lanes)), whole)
        return np.stack([roots.real, roots.imag], 1).astype(real_dtype(dtype))

    within = w.vectors(w.table(f"roots.{whole}.{points}.x{w.lanes}.{NAMES[dtype]}", by_lane), dtype)
    coarse, fine = _table(w, whole, dtype, whole // step + 1, step), _table(w, whole, dtype, step)
    for k in w.range(points):
        turns = k * group.first
        y[k] = y[k] * (
            w.shared(coarse, turns // step, dtype) * w.shared(fine, turns % step, dtype) * within[k]
        )


def _of_real(group: ProblemGroup, source: Part, target: Part) -> None:
    """The even and the odd points are the parts of half as many complex ones."""
    w, half, dtype = group.writer, source.array.shape[0] // 2, target.array.dtype
    z = _transformed(group, w.vectors(source.read().parts[0], dtype), half, is_inverse=False, scale=0.5)
    roots, y = _table(w, 2 * half, dtype, half), w.local(half + 1, dtype)
    even, odd = parts(z[0])
    y[0], y[half] = (even + odd) * 2, (even - odd) * 2
    for k in w.range(1, half):
        own, mirrored = z[k], z[half - k].apply("conjugate")
        y[k] = own + mirrored + _turned(own - mirrored) * w.shared(roots, k, dtype)
    target.write(y)


def _to_real(group: ProblemGroup, source: Part, target: Part) -> None:
    w, half, dtype = group.writer, target.array.shape[0] // 2, source.array.dtype
    y, z, roots = source.read(), w.local(half, dtype), _table(w, 2 * half, dtype, half)
    first, last = parts(y[0])[0], parts(y[half])[0]
    z[0] = join(first + last, first - last)
    for k in w.range(1, half):
        own, mirrored = y[k], y[half - k].apply("conjugate")
        z[k] = own + mirrored - _turned(own - mirrored) * w.shared(roots, k, dtype).apply("conjugate")
    x = _transformed(group, z, half, is_inverse=True, scale=0.5 / half)
    target.write(w.vectors(x.parts[0], real_dtype(dtype)))
