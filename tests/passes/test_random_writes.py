"""Random programs that write parts of their arguments, read old values and fail: all as Python does it."""

import importlib.util
import random

import numpy as np

import tenfold

WRITES = (
    "{a}[r] += {b}[{k}]",
    "{a}[at[{k}]] = {b}[r] + 1",
    "{a}[1:-1] = {a}[:-2] + {b}[2:]",
    "{a}[1:-1, 1:] = {a}[2:, :-1] - {a}[:-2, 1:]",
    "{a}[2:, 2:-2] = {a}[:-2, 4:] ^ {b}[2:, :-4]",
    "{a}[:, 0] = {a}[:, 1]",
    "{a}[{a} % 3 == 0] = {k}",
    "{a}[{b} % 2 == 0] += 1",
    "np.copyto({a}, np.roll({a}, 1, 0) + 1, where=mask)",
    "np.copyto({a}[1:], {a}[:-1] + 2, where=mask[1:])",
    "{a}[...] = np.where({b} % 4 == 0, {a}, {a}.T)",
    "{a}.reshape(-1)[7:90:2] += {k}",
    "{a}.reshape(2, -1)[1, r::2][:5] = {b}[0, :5] + 0",
    "{a}.T[r] = {a}[{k}].copy()",
    "{a}[{a}[0, :3] % 8] += 1",
    "np.add.at({a}, at[:4], 1)",
    "{a} *= 3",
    "{a}[...] = {b}",
    "{a}[at[0] : at[1] + 3] -= 1",
    "old = {a}.copy()",
    "old = {a} + {b}",
    "total += ({a} - old).sum()",
    "if {a}[{k}, r] % 23 == 0: raise ValueError('first')",
    "assert {a}.sum() % 19, 'second'",
)
CELL_WRITES = (
    "{a}[i, {k}] += {b}[at[i], 11]",
    "if mask[i, {k}]: {a}[i, {k}] = i",
    "if {a}[i, {k}] % 31 == 0: raise ValueError('third')",
    "if mask[0, {k}]: {a}[i, {k}] *= 2",
    "for j in range(12): {a}[i, j] += at[at[j]]",
)


def statements(rng, depth):
    def line(templates):
        return rng.choice(templates).format(a=rng.choice("uuv"), b=rng.choice(("u", "v", "old")), k=column)

    for _ in range(rng.randint(1, 5 - depth)):
        kind, column = rng.random() if depth < 2 else 1, rng.randrange(8)
        if kind < 0.25:
            yield rng.choice(("for _ in range(r):", "for _ in range(33):", f"if u[{column}, 1] % 2:"))
            yield from (f"    {each}" for each in statements(rng, depth + 1))
        elif kind < 0.4:
            yield "for i in range(12):"
            yield from (f"    {line(CELL_WRITES)}" for _ in range(rng.randint(1, 2)))
        else:
            yield line(WRITES)


def outcome(function, seed, side):
    numbers = np.random.default_rng(seed)
    u, v = (numbers.integers(0, 1000, (side, side)) for _ in range(2))
    at = numbers.integers(0, 12, 12)
    at[numbers.integers(12)] += 1000 * (seed % 3 == 0)
    try:
        result = [x.tolist() for x in function(u, v, numbers.random((side, side)) < 0.5, at, 3 + seed % 2)]
    except (IndexError, ValueError, AssertionError) as error:
        result = type(error), isinstance(error, IndexError) or str(error)
    return result, u.tolist(), v.tolist()


def check(seed, folder, **options):
    rng, path = random.Random(seed), folder / f"writes{seed}.py"
    lines = [
        "old, total = v.copy(), u[0, 0]",
        *statements(rng, 0),
        f"return total, {rng.choice(('old', 'at'))}",
    ]
    source = "import numpy as np\ndef f(u, v, mask, at, r):\n" + "".join(f"    {line}\n" for line in lines)
    path.write_text(source)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    compiled, side = tenfold.compile(module.f, **options), rng.choice((12, 12, 20, 92))
    for data in range(6):
        is_same = outcome(compiled, data, side) == outcome(module.f, data, side)
        assert is_same, f"with the data {data} and the side {side}:\n{source}"


def test_random_writes(tmp_path, exhaustive):
    for seed in range(1000 if exhaustive else 12):
        check(seed, tmp_path)


def test_an_array_that_is_set_aside_spares_what_its_loop_still_reads():
    def f(u, v, mask, at, r):
        old = v.copy()
        if u[7, 1] >= 0:
            for _ in range(r):
                v[2:, 2:-2] = v[:-2, 4:] ^ old[2:, :-4]
                v[at[2]] = u[r] + 1
            u[...] = old
        return ()

    assert outcome(tenfold.compile(f), 1, 20) == outcome(f, 1, 20)
