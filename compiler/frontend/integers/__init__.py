"""Python's ints at run time, which never wrap.

Interval analysis gives each int a static range. Most ranges fit an i64, and those ints cost what C's do. An
int with a wider range stays a lazy expression, and each use computes only as many 64-bit limbs of it as it
needs. So `(h * prime) & 0xFFFFFFFFFFFFFFFF` is one wrapping multiplication, `(a * b) % m` divides two limbs
by one, and `x[i * n + j]` is i64 arithmetic with a check for overflow.
"""
