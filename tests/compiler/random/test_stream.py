"""The stream is the documented one, however it is computed."""

import numpy as np
import pytest

import tenfold
from tenfold import random
from tenfold.dialects import kernel
from tenfold.dialects.ten import EagerBuilder
from tenfold.random import variates
from tenfold.random.philox import RandomBits, philox

KEY = np.array([0x01234567, 0x89ABCDEF], np.uint32)

# The philox4x32-10 lines of Random123's kat_vectors: counter, key, output.
KNOWN_ANSWERS = [
    "00000000 00000000 00000000 00000000  00000000 00000000  6627e8d5 e169c58d bc57ac4c 9b00dbd8",
    "ffffffff ffffffff ffffffff ffffffff  ffffffff ffffffff  408f276d 41c83b0e a20bc7c6 6d5451fd",
    "243f6a88 85a308d3 13198a2e 03707344  a4093822 299f31d0  d16cfe09 94fdcceb 5001e420 24126ea1",
]

EXACT_DRAWS = {
    "split": lambda key: random.split(key, (3, 7)),
    "bits": lambda key: [random.bits(key, 37, dtype) for dtype in ("u1", "u4", "u8")],
    "uniform": lambda key: [random.uniform(key, (3, 37), dtype, -2, 5) for dtype in ("f2", "f4", "f8")],
    "normal": lambda key: [random.normal(key, 1001, dtype) for dtype in ("f4", "f8")],
    "scalar": lambda key: random.normal(key),
    "empty": lambda key: [random.normal(key, (0, 3)), random.choice(key, 0, 0), random.permutation(key, 0)],
    "randint": lambda key: random.randint(key, (19, 2), np.array([-5, -(2**63)]), 2**63),
    "bernoulli": lambda key: random.bernoulli(key, np.linspace(0, 1, 99)),
    "choice": lambda key: [random.choice(key, 5, 4, each, [1, 2, 0, 4, 1]) for each in (True, False)],
    "categorical": lambda key: random.categorical(key, np.arange(6.0).reshape(3, 2), 0, (9, 2)),
    "permutation": lambda key: random.permutation(key, np.arange(24).reshape(4, 6), 1, independent=True),
}


def values(*words):
    return [EagerBuilder().wrap(np.asarray(word, np.uint64)) for word in words]


def block_at(position, purpose=0, key=KEY):
    """As one 128-bit number."""
    words = philox(values(position % 2**32, position >> 32, purpose, 0), values(*key))
    return int("".join(f"{int(word.handle):08x}" for word in words), 16)


def listed(results):
    return results if isinstance(results, list) else [results]


@pytest.mark.parametrize("line", KNOWN_ANSWERS)
def test_philox_gives_its_published_answers(line):
    words = [int(word, 16) for word in line.split()]
    assert [word.handle for word in philox(values(*words[:4]), values(*words[4:6]))] == words[6:]


def test_the_stream_is_as_documented():
    blocks = [block_at(position) for position in range(6)]
    assert random.key(0x0123456789ABCDEF).tolist() == KEY.tolist()
    assert random.key(-1).tolist() == random.key(2**64 - 1).tolist() == random.key(np.int8(-1)).tolist()
    assert random.split(KEY, 3).tolist() == [list(divmod(block_at(n, 1) >> 64, 2**32)) for n in range(3)]
    for width in (8, 16, 32, 64):
        drawn = random.bits(KEY, (2, 3), f"uint{width}")
        assert drawn.ravel().tolist() == [x >> (128 - width) for x in blocks]
    assert random.uniform(KEY, 6).tolist() == [(x >> 75) / 2**53 for x in blocks]
    assert random.uniform(KEY, 6, np.float32).tolist() == [(x >> 104) / 2**24 for x in blocks]
    np.testing.assert_array_equal(random.bernoulli(KEY, 0.4, 99), random.uniform(KEY, 99) < 0.4)
    np.testing.assert_array_equal(random.permutation(KEY, 99), random.bits(KEY, 99, np.uint64).argsort())


@pytest.mark.parametrize(
    ("low", "high", "dtype"),
    [(0, 1, "i1"), (-128, 128, "i1"), (3, 1000, "u2"), (0, 2**32 + 1, "i8"), (-(2**63), 2**63, "i8"),
     (0, 2**64, "u8"), (5, 2**63 + 2**62 + 12345, "u8")],
)  # fmt: skip
def test_randint_scales_the_whole_block(low, high, dtype):
    expected = [low + ((high - low) * block_at(n) >> 128) for n in range(8)]
    drawn = random.randint(KEY, 8, low, high, dtype)
    assert (drawn.tolist(), drawn.dtype) == (expected, dtype)


@pytest.mark.parametrize("last", [0, 1, 2**32 - 1, 2**32, 2**64 - 2, 2**64 - 1])
def test_extreme_blocks_reach_both_ends(last):
    block = RandomBits(*values(*[[0, 2**32 - 1]] * 4))
    assert variates.up_to(block, *values(last)).handle.tolist() == [0, last]


@pytest.mark.parametrize(("dtype", "count"), [(variates.SINGLE, 31), (variates.DOUBLE, 52)])
def test_normal_is_box_and_muller(dtype, count):
    words = np.random.default_rng(0).integers(0, 2**32, (4, 20_000), np.uint64)
    words[0, :32] >>= np.arange(32, dtype=np.uint64)
    words[:, -2:] = [0, 2**32 - 1]
    u, v = (
        ((((a << 32) | b) >> (64 - count)).astype(dtype) + 0.5) / 2**count for a, b in words.reshape(2, 2, -1)
    )
    expected = np.sqrt(-2 * np.log(u.astype(float))) * np.sin(np.pi * (v.astype(float) - 0.5))
    drawn = variates.gaussian(RandomBits(*values(*words)), dtype).handle
    np.testing.assert_allclose(drawn, expected, rtol=4 * np.finfo(dtype).eps, atol=0)


def test_positions_past_32_bits_carry_into_the_second_word():
    drawn = tenfold.compile(lambda key: random.bits(key, 2**33)[2**32 - 1 : 2**32 + 2].copy())(KEY)
    assert drawn.tolist() == [block_at(2**32 + n) >> 96 for n in (-1, 0, 1)]


@pytest.mark.parametrize("name", EXACT_DRAWS)
def test_compiled_draws_have_the_bits_of_eager_ones(name):
    draw = EXACT_DRAWS[name]
    for compiled, eager in zip(listed(tenfold.compile(draw)(KEY)), listed(draw(KEY)), strict=True):
        assert type(compiled) is type(eager)
        np.testing.assert_array_equal(compiled, eager, strict=True)


def test_vmap_draws_what_each_key_draws(sample):
    keys = random.split(KEY, 5)
    for name in sample(EXACT_DRAWS, 5):
        draw = EXACT_DRAWS[name]
        rows = zip(*(listed(draw(key)) for key in keys), strict=True)
        for mapped, each in zip(listed(tenfold.vmap(draw)(keys)), rows, strict=True):
            np.testing.assert_array_equal(mapped, np.stack(each), strict=True)


def test_seeds_and_parameters_are_run_time_values():
    def draw(seed, p, top):
        key = random.key(seed)
        return random.bernoulli(key, p, 9) * random.randint(key, 9, 0, top) * random.uniform(key, 9, maxval=p)

    compiled = tenfold.compile(draw)
    for arguments in [(0, 0.5, 10), (-7, 0.9, 2**40), (2**62, 0.7, 3)]:
        np.testing.assert_array_equal(compiled(*arguments), draw(*arguments))
    assert compiled.cache_info().misses == 1


def temporaries(lowered):
    """The number of elements in each."""
    lines = lowered.ir("kernels").splitlines()
    return [int(line.rpartition("[")[2].rstrip("]")) for line in lines if kernel.AllocOp.name in line]


def test_a_dropout_mask_fuses_with_its_use():
    def dropout(key, x, rate):
        return np.where(random.bernoulli(key, 1 - rate, x.shape), x / (1 - rate), 0)

    lowered = tenfold.compile(lambda key, x: dropout(key, x, 0.1)).lower(KEY, tenfold.Spec((500, 300), "f4"))
    assert (len(lowered.kernels), temporaries(lowered)) == (1, [])


def test_a_monte_carlo_estimate_stores_no_sample():
    def price(seed):
        first, second = random.split(random.key(seed))
        growth = np.exp(0.2 * random.normal(first, 10**6))
        return np.maximum(growth - random.uniform(second, 10**6), 0).mean()

    lowered = tenfold.compile(price).lower(0)
    assert len(lowered.kernels) <= 3
    assert max(temporaries(lowered)) <= 4


# Generator


def test_a_generator_draws_with_the_keys_of_a_split():
    logits = np.zeros((4, 3))
    calls = [
        *[("split", 3), ("bits", 4, "u1"), ("uniform", 4, "f4", 1, 2), ("normal", 4, "f4")],
        *[("truncated_normal", 0, 1, 4, "f4"), ("randint", 4, 2, 9, "i2"), ("bernoulli", 0.3, 9)],
        *[("choice", logits + np.arange(3), 2, False, [1, 2, 3], 1), ("categorical", logits, 0, (5, 3))],
        ("permutation", np.eye(5), 1, True),
    ]
    generator = random.Generator(7)
    for key, (name, *arguments) in zip(random.split(random.key(7), len(calls)), calls, strict=True):
        expected = getattr(random, name)(key, *arguments)
        np.testing.assert_array_equal(getattr(generator, name)(*arguments), expected, strict=True)


class Noisy:
    def __init__(self, seed):
        self.generator = random.Generator(seed)

    def __call__(self, x):
        return x + self.generator.normal(x.shape) * self.generator.uniform()


def test_a_generator_advances_on_each_compiled_call():
    x, eager, model = np.zeros(5), Noisy(1), Noisy(1)
    reached, passed = tenfold.compile(lambda x: model(x)), tenfold.compile(lambda model, x: model(x))
    for _ in range(3):
        for drawn in (reached(x), model(x), passed(model, x)):
            np.testing.assert_array_equal(drawn, eager(x))
    np.testing.assert_array_equal(passed(Noisy(2), x), Noisy(2)(x))
    assert reached.cache_info().misses == passed.cache_info().misses == 1


def test_a_generator_can_be_made_while_tracing():
    compiled = tenfold.compile(lambda seed, x: Noisy(seed)(x))
    for seed in (3, 4, KEY):
        np.testing.assert_array_equal(compiled(seed, np.zeros(5)), Noisy(seed)(np.zeros(5)))


def test_a_generators_state_can_be_set_and_counts_in_64_bits():
    generator = random.Generator(KEY)
    generator.state[3] = 2**32 - 1
    next_key = tenfold.compile(lambda: generator.key())
    for count in (2**32 - 1, 2**32):
        assert next_key().tolist() == list(divmod(block_at(count, 1) >> 64, 2**32))
    assert generator.state.tolist() == [*KEY, 1, 1]


def test_a_generator_advances_in_a_loop_and_is_not_shared_by_a_batch():
    generator, eager = random.Generator(0), random.Generator(0)
    _, drawn = tenfold.scan(lambda total, _: (total, generator.uniform()), 0.0, None, length=3)
    assert drawn.tolist() == [eager.uniform() for _ in range(3)]
    with pytest.raises(tenfold.CompileError, match="not batched"):
        tenfold.vmap(lambda x: x + generator.uniform())(np.zeros(3))
