"""Python's ints beyond 64 bits, against Python's own."""

import math
import random

import numpy as np
import pytest

import tenfold
from support.agreement import assert_same
from tenfold.dialects import ten

MASK = 0xFFFFFFFFFFFFFFFF
MASK32 = 0xFFFFFFFF
GOLDEN = 0x9E3779B97F4A7C15
PRIME = 10**9 + 7
CRC_TABLE = [random.Random(k).getrandbits(64) for k in range(16)]
BYTES = np.random.default_rng(0).integers(0, 256, 200).astype(np.uint8)
WORDS = np.random.default_rng(1).integers(0, 2**64, 40, np.uint64)
SIGNED = WORDS.view(np.int64)


def agree(function, *calls, compilations=1):
    compiled = tenfold.compile(function)
    for args in calls:
        expected, actual = function(*args), compiled(*args)
        if isinstance(expected, np.ndarray):
            assert_same(actual, expected)
        else:
            assert repr(actual) == repr(expected), args
    assert compiled.cache_info().misses <= compilations
    return compiled


def fnv(text):
    state = 0xCBF29CE484222325
    for byte in text:
        state = ((state ^ int(byte)) * 0x100000001B3) & MASK
    return state, state % 1000, state >> 11, state / 2**64, state > 2**63


def splitmix(seed):
    out = np.empty(50, np.uint64)
    for i in range(len(out)):
        z = seed = (seed + GOLDEN) % 2**64
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        out[i] = z ^ z >> 31
    return out


def xorshift(x):
    total = 0.0
    for _ in range(100):
        x ^= x << 13 & MASK
        x ^= x >> 7
        x ^= x << 17 & MASK
        total += (x >> 11) * 2.0**-53
    return x, total


def pcg32(state):
    out = np.zeros(30, np.uint32)
    for i in range(30):
        old, state = state, (state * 6364136223846793005 + 1442695040888963407) & MASK
        shifted, turn = ((old >> 18 ^ old) >> 27) & MASK32, old >> 59 & 31
        out[i] = (shifted >> turn | shifted << (-turn & 31)) & MASK32
    return out


def pcg64(state):
    last = 0
    for _ in range(30):
        state = (state * 0x2360ED051FC65DA44385DF649FCCF645 + 109) % 2**128
        word, turn = (state >> 64 ^ state) & MASK, state >> 122
        last = (word >> turn | word << (64 - turn)) & MASK
    return state, last


def murmur(seed):
    h = seed & MASK32
    for byte in BYTES:
        k = int(byte) * 0xCC9E2D51 & MASK32
        h ^= (k << 15 | k >> 17) * 0x1B873593 & MASK32
        h = ((h << 13 | h >> 19) * 5 + 0xE6546B64) & MASK32
    return h


def wyhash(seed):
    for word in WORDS:
        product = (seed ^ GOLDEN) * word.item()
        seed = (product >> 64 ^ product) & MASK
    return seed


def rolling(base):
    h = 0
    for c in BYTES:
        h = (h * base + int(c)) % (2**61 - 1)
    return h


def congruential(x):
    for _ in range(100):
        x = (2862933555777941757 * x + 3037000493) % (2**64 - 59)
    return x


def by_squaring(base):
    result, exponent = 1, WORDS[3].item()
    while exponent:
        if exponent & 1:
            result = result * base % PRIME
        base, exponent = base * base % PRIME, exponent >> 1
    return result


def crc(value):
    for byte in BYTES:
        value = CRC_TABLE[(value ^ int(byte)) & 15] ^ value >> 4
    return value


def masked_after_a_branch(h):
    for byte in BYTES:
        h = h * GOLDEN if byte > 99 else h + int(byte)
        h &= MASK
    return h


SEEDED = splitmix, xorshift, pcg32, pcg64, murmur, wyhash, rolling, congruential, by_squaring, crc


@pytest.mark.parametrize("function", [*SEEDED, masked_after_a_branch])
def test_hashes_and_generators_stay_rolled(function):
    seeds = 1, 2**63 - 5, -12345, 2**63 + 9, GOLDEN, 2**64 - 3
    compiled = agree(function, *((seed,) for seed in seeds), compilations=2)
    assert any(isinstance(op, ten.ScanOp | ten.WhileOp) for op in compiled.lower(1).function.walk())


def test_a_masked_hash_is_plain_wrapping_arithmetic():
    text = agree(fnv, (BYTES,), (BYTES[::-1].copy(),)).lower(BYTES).ir()
    assert "ten.scan" in text and "multiply_high" not in text and "ten.check" not in text


def test_a_residue_s_range_is_carried():
    def java(text):
        h = 0
        for c in text:
            h = (h * 31 + int(c)) % 1000000007
        return h

    text = agree(java, (BYTES,)).lower(BYTES).ir()
    assert "divide_wide" not in text and "ten.check" not in text


def test_a_run_time_modulus():
    def congruence(x, a, c, m):
        for _ in range(20):
            x = (a * x + c) % m
        return x, pow(x, a, m), pow(3, a, m), x**a % m if a < 99 else 0

    moduli = 7, 2**31 - 1, 2**63 - 25, -(2**61), 1
    agree(congruence, *((5, a, -3, m) for m in moduli for a in (48, 2**62 + 1)), compilations=2)
    agree(congruence, (5, 48, 1, 2**64 - 59), (5, 48, 1, 2**64 - 83))
    agree(lambda a, m: (pow(a, -1, m), pow(a, 5, 2**127 - 1), pow(a, m, 2**64)), (3, 101))


def test_state_in_an_attribute_compiles_at_most_twice():
    class Generator:
        def __init__(self):
            self.state = 42

        def draw(self):
            self.state = (self.state * 6364136223846793005 + 1) & MASK
            return self.state >> 33

    plain, traced, draw = Generator(), Generator(), tenfold.compile(Generator.draw)
    for _ in range(30):
        assert (draw(traced), traced.state) == (plain.draw(), plain.state)
    assert draw.cache_info().misses == 2


def test_products_of_counts():
    def moments(x, n):
        k = int((x > 0).sum()) * 10**6
        sizes = n * (n - 1) * (n - 2)
        return (
            (x / sizes).tolist(),
            sizes // 6,
            n**3,
            k**4,
            math.sqrt(k**5),
            float(n**4),
            sizes > k**3,
            k**3 < 1e19,
        )

    agree(moments, *((np.arange(-2.0, 7.0), n) for n in (5, 10**7, 2**62, -(10**9))))


def test_ints_of_arguments_have_no_limit():
    def huge(n):
        return n**12, n**12 // 7**30, float(n**9), 1 << n % 1000, math.isqrt(n**3), f"{n**4}", 3**n % 1000

    agree(huge, (3,), (10**5,), compilations=2)
    agree(lambda n: (n**9 // 5, n**9 > 5), (3,), (4,), (10**18,), compilations=2)


def test_ints_from_arrays():
    def convert(words, reals):
        whole = [f(x) for x in reals for f in (int, round, math.floor)]
        return words.tolist(), int(words[0]) + 1, whole, int(reals[0]) % 1000, int(reals[0]) * 3 > 2**64

    agree(convert, *((WORDS[k : k + 3], np.array([x, -1e300])) for k, x in enumerate((1e19, -2.5, -3e40))))


def test_sums_of_wide_terms_in_a_loop():
    def sums(words, signed):
        total = squares = digits = bits = 0
        for word, number in zip(words, signed, strict=True):
            total += int(word)
            squares += (int(number) >> 4) * int(number)
        for byte in BYTES[:12]:
            digits = digits * 256 + int(byte)
        for byte in BYTES[:64]:
            bits = bits << 1 | int(byte) & 1
        return total, squares, digits, bits

    agree(sums, (WORDS, SIGNED))


def test_an_int_that_keeps_growing():
    def product(x):
        total = 1
        for factor in x:
            total *= int(factor)
        return total

    def constant(n):
        total, large = 1, 2**70
        for k in range(1, 60):
            total, large = total * k, large * 3
        return total + n, large

    agree(product, (np.full(20, 50),))
    with pytest.raises(OverflowError):
        tenfold.compile(product)(np.full(20, 500))
    agree(constant, (1,))


def test_a_loop_over_an_argument_is_traced_again_before_it_would_overflow():
    def factorial(n):
        total = 1
        for k in range(2, n + 1):
            total *= k
        return total

    def fibonacci(n):
        a, b = 0, 1
        for _ in range(n):
            a, b = b, a + b
        return a

    agree(factorial, *((n,) for n in (5, 0, 25, 33, 34, 50, 7)), compilations=3)
    agree(fibonacci, *((n,) for n in (10, 50, 91, 92, 93, 200)), compilations=4)


def test_wide_ints_meet_arrays():
    def meet(words, signed):
        h = int(words[1]) | 1
        compared = words < h, words == h - 1, signed < h, words > -h, words.astype(np.uint8) != h * h
        return np.stack(
            [
                words ^ h,
                np.where(signed > 0, h, words),
                words * 0 + np.uint64(h),
                *(x.astype(np.uint64) for x in compared),
            ]
        )

    agree(meet, (WORDS, SIGNED), (~WORDS, SIGNED))
    with pytest.raises(OverflowError):
        tenfold.compile(lambda words: words + (int(words[0]) + 2**64))(WORDS)


def test_a_wide_int_or_another_type():
    def least_hash(words):
        least = math.inf
        for word in words:
            if word % 3:
                least = min(least, int(word) * GOLDEN & MASK | 2**63)
        return least, max(0.5, int(words[0]) ** 2) + 1, sum(int(x) for x in words.view(np.int64))

    agree(least_hash, (WORDS,), (WORDS * 0,))


def test_a_message_shows_a_wide_int():
    def check(words):
        h = int(words[0]) | 2**63
        assert h < 5, f"{h:x} and {-h * h}"

    with pytest.raises(AssertionError, match=f"{2**63 + 1:x} and {-((2**63 + 1) ** 2)}"):
        tenfold.compile(check)(np.ones(1, np.uint64))


def test_a_wide_argument_is_a_constant_where_it_must_be():
    agree(lambda n: (np.asarray(n).dtype, np.arange(3.0)[:n].sum(), n.bit_length()), (GOLDEN,))


def test_true_division_is_rounded_once():
    rng = random.Random(0)
    pairs = [(rng.getrandbits(63) - 2**62, rng.getrandbits(rng.randint(1, 63)) + 1) for _ in range(300)]
    agree(lambda a, b: (a / b, a / 10**9), *pairs)


# Random expressions

EDGES = [0, 1, 2, 3, 2**31, 2**32 - 1, 2**53 + 1, 2**62, 2**63 - 1]
CONSTANTS = [*EDGES, 2**63, MASK, 2**64, GOLDEN, 2**61 - 1, 10**30, 2**128 - 1]


def random_expression(rng, depth):
    if not depth:
        return rng.choice(
            ["a", "b", "c", "u", "u", "s", "w", str(rng.choice(CONSTANTS) * rng.choice([1, 1, -1]))]
        )
    x, y = random_expression(rng, depth - 1), random_expression(rng, rng.randrange(depth))
    places = rng.choice([1, 7, 63, 64, 65, 100, "(s & 63)", "(c & 127)"])
    forms = [f"{x} {symbol} {y}" for symbol in "+-*&|^"]
    forms += [
        f"{x} {symbol} ({y} or 5)" if rng.random() < 0.2 else f"{x} {symbol} ({y} | 1)"
        for symbol in ("//", "%")
    ]
    forms += [f"{x} % {rng.choice(CONSTANTS) + 1}", f"{x} // {rng.choice(CONSTANTS) - 4}"]
    forms += [f"{x} << {places}", f"{x} >> {places}", f"-{x}", f"~{x}", f"abs({x})", f"({x}) ** 2"]
    forms += [f"{x} if {x} < {y} else {y}", f"max({x}, {y})", f"pow({x}, u, b | 1)"]
    return f"({rng.choice(forms)})"


def random_function(seed, folder):
    rng = random.Random(seed)
    x, y = random_expression(rng, 2), random_expression(rng, 2)
    test = rng.choice(["<", "<=", "==", "!=", ">", ">="])
    results = f"x, y, x {test} y, float(x), x {test} float(y), x {test} float(x), bool(y), x & {MASK}"
    source = f"""
def function(signed, unsigned, small, real):
    a, b, c = signed.tolist()
    u, s, w = unsigned.item(), int(small), int(real) % 2**70
    x, y = {x}, {y}
    return {results}
"""
    (path := folder / f"program{seed}.py").write_text(source)
    exec(compile(source, path, "exec"), names := {"__name__": path.stem})
    return names["function"]


def random_word(rng):
    number = rng.choice(EDGES) if rng.random() < 0.4 else rng.getrandbits(rng.choice([8, 40, 63, 63]))
    return rng.choice([number, ~number, -number])


@pytest.mark.parametrize("seed", range(20))
def test_random_expressions(seed, tmp_path):
    rng = random.Random(seed)

    def arguments():
        signed = np.array([random_word(rng) for _ in range(3)])
        real = np.array(random_word(rng) * rng.choice([0.3, 1.0, 1e9]))
        return (
            signed,
            np.array(random_word(rng) & MASK, np.uint64),
            np.array(rng.randrange(256), np.uint8),
            real,
        )

    agree(random_function(seed, tmp_path), *(arguments() for _ in range(150)))
