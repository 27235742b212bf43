"""float32 to and from the bits of the 16-bit floats, in integer arithmetic."""

import numpy as np

from tenfold.codegen.elements.toolkit import first_of, is_nan, shared, unsigned
from tenfold.dialects.ten import Value

# What float32 has more than float16: fraction bits, and exponent bias in its place.
_EXTRA_BITS, _EXTRA_BIAS = 13, (127 - 15) << 23


def _shift_to_even(bits: Value, places: int) -> Value:
    return (bits + ((1 << places - 1) - 1) + (bits >> places & 1)) >> places


def pack_bfloat16(x: Value) -> Value:
    bits = unsigned(x)
    return is_nan(x).select(bits >> 16 | 0x40, _shift_to_even(bits, 16)).cast(np.uint16)


def unpack_bfloat16(bits: Value) -> Value:
    return (bits.cast(np.uint32) << 16).bitcast(np.float32)


@shared
def pack_float16(x: Value) -> Value:
    size = abs(x)
    # Beside 1/2, the last place of a float32 is the smallest float16, so the sum does the rounding.
    subnormal = unsigned(size + 0.5) & 0x7FF
    normal = _shift_to_even(unsigned(size) - _EXTRA_BIAS, _EXTRA_BITS).apply("minimum", 0x7C00)
    magnitude = first_of((is_nan(x), 0x7E00), (size < 2.0**-14, subnormal), otherwise=normal)
    return (magnitude | unsigned(x) >> 16 & 0x8000).cast(np.uint16)


@shared
def unpack_float16(bits: Value) -> Value:
    bits = bits.cast(np.uint32)
    magnitude = bits & 0x7FFF
    subnormal = unsigned(magnitude.bitcast(np.int32).cast(np.float32) * 2.0**-24)
    normal = (magnitude << _EXTRA_BITS) + _EXTRA_BIAS
    size = first_of(
        (magnitude < 0x400, subnormal), (magnitude >= 0x7C00, normal + _EXTRA_BIAS), otherwise=normal
    )
    return (size | (bits & 0x8000) << 16).bitcast(np.float32)
