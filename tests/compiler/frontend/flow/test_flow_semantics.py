"""What Python's loops and branches mean, one rule at a time."""

import functools
import itertools
from collections import deque

import numpy as np
import pytest

import tenfold
from support.agreement import assert_agrees
from support.flow_inputs import INPUTS, State, X

ROLLED, UNROLLED = [], []


def rolled(function):
    ROLLED.append(function)
    return function


def unrolled(function):
    UNROLLED.append(function)
    return function


def loops_in(function, *args):
    traced = tenfold.compile(function).lower(*args).ir("traced")
    return traced.count("ten.scan") + traced.count("ten.while")


class Diverged(ArithmeticError):
    def __init__(self, step, size):
        super().__init__(f"step {step}: {size}")
        self.step = step


class Base:
    def weight(self, v):
        return 2 * v


class Derived(Base):
    def __init__(self):
        self.__seen = 0

    def weight(self, v):
        if v > 0:
            self.__seen += 1
            return super().weight(v) + self.__seen
        return v


# Variables


@rolled
def last_index_and_temporary(x):
    for i in range(len(x)):
        doubled = 2 * x[i]
    return i, doubled


@rolled
def sum_that_becomes_an_array(x):
    total = 0
    for v in x:
        total += v * x
    return total


@rolled
def dtype_that_widens(x):
    total = np.float32(0.1)
    for v in x:
        total = total * total / 7 + v
    return total


@rolled
def previous_starts_as_none(x):
    previous, total = None, 0.0
    for v in x:
        if previous is not None:
            total += v * previous
        previous = v
    return total


@rolled
def walrus_and_else(x):
    i = 0
    while (v := x[i]) < 5.5:
        i += 1
        if i == len(x):
            break
    else:
        v = -v
    return i, v


@rolled
def closure_that_counts(x):
    count = 0

    def note(v):
        nonlocal count
        count += int(v > 0)

    for v in x:
        note(v)
    return count


@rolled
def methods_with_super_and_private_names(x):
    model, total = Derived(), 0.0
    for v in x:
        total += model.weight(v)
    return total


@rolled
def entries_of_containers(x):
    counts, pair = {"up": 0, "down": 0}, [x[0], x[1]]
    for v in x:
        if v > 0:
            counts["up"] += 1
        else:
            counts["down"] += 1
        pair[0], pair[1] = pair[1], pair[0] + v
    return counts, pair


@rolled
def containers_made_anew(x):
    state, parts = State(x[0], x), [x, x + 1]
    for _ in range(6):
        state = State(state.total + state.x[0], state.x * 0.5)
        parts = [part - 1 for part in parts]
    parts.append(x)
    return state, parts


@rolled
def jumps_through_with_and_finally(x):
    left = 0
    for v in x:
        try:
            with np.errstate(all="ignore"):
                if v < -5:
                    return left, v
                if v < 0:
                    continue
            x[0] += v
        finally:
            left += 1
    return left, x[0]


@rolled
def generators_in_sum_any_and_all(x):
    x = np.tile(x, 12)
    total = sum(i * v for i, v in enumerate(x) if v > 0 if i)
    return total + x[0], any(v > 5.5 for v in x), all(x[i] > -2 for i in range(len(x)))


@rolled
def steps_of_every_kind(x):
    step, total = int(x[0]), 0
    for i, j in zip(range(-20, 20, step), reversed(range(1, 30, 3)), strict=False):
        total = total * 3 + i * j
    for i in range(9, int(x[1]), step):
        total += i
    return total


@rolled
def python_float_used_before_it_narrows(x):
    rate = 0.1
    for i in range(len(x)):
        x[i] *= rate
        rate = np.float32(0.5) * rate


# Identities


@rolled
def rebound_then_written(x):
    before, y = x[2:], x
    for i in range(7):
        y[i] = 0
        y = y + 1
    y[0] = 5
    return before, y


@rolled
def arguments_swapped_an_uncertain_number_of_times(x):
    a, b = x, x * 2
    for _ in range(int(abs(x[0] + x[1]) + x[2])):
        a[1:] += b[:-1]
        a, b = b, a
    return a, b


@rolled
def result_that_may_be_the_argument(x):
    while x.min() < 0:
        x = x + 2
    return x


@rolled
def rows_are_views(x):
    for k, row in enumerate(x.reshape(8, 1)):
        row *= k
    row += 1
    return row


@unrolled
def write_through_either_array(x):
    other = np.ones(8)
    chosen = x if x[0] > 0 else other
    chosen[1] = 7
    other[2] = 8
    return chosen.sum(), other


@rolled
def size_that_shrinks(x):
    kept = x * 1
    while len(kept) > 2 and kept.max() > 0:
        kept = kept[kept < kept.max()]
    return kept * 2


@rolled
def prefix_returned_early(x):
    sums = np.zeros(len(x))
    for i, v in enumerate(x):
        sums[i] = sums[i - 1] + v
        if sums[i] > 5:
            return sums[: i + 1]
    return sums


# Errors


@rolled
def own_exception(x):
    for v in x:
        if v > 5:
            raise Diverged(3, "large")
        assert v > -8, f"{v!r} is small, {v / 3:6.2f} too, as is {int(v)}"
    return x


@unrolled
def error_in_a_branch_that_is_not_taken(x):
    return x + np.ones(3) if x[0] > 0 else {}["key"] if x[1] < 0 else x


@unrolled
def every_way_raises(x):
    if x[0] > 0:
        raise KeyError("first")
    raise TypeError("second")


@rolled
def index_past_the_end(x):
    total = 0.0
    for i in range(20):
        total += x[i]
        if total > 5:
            break
    return total


@rolled
def handler_around_a_loop(x):
    total = 0.0
    try:
        for i in range(20):
            total += x[i]
    except IndexError:
        return -total
    return total


# What needs Python on each step


@unrolled
def list_that_grows(x):
    history = []
    for v in x:
        x[0] += v
        history.append(x[0])
    return np.array(history)


@unrolled
def index_into_a_list(x):
    weights, total = [1, 2, 3, 4, 5, 6], 0.0
    for i in range(6):
        total += weights[i] * x[i]
    return total


@unrolled
def index_in_a_key(x):
    found = {}
    for i in range(6):
        found[f"x{i}"] = x[i]
    return found


@unrolled
def index_in_a_repr(x):
    for i in range(6):
        x[i] *= {"(2, 1)": 5}.get(str((i, 1)), 1)


@unrolled
def shape_that_changes(x):
    while len(x) > 1:
        x = x[::2] + x[1::2]
    return x


@unrolled
def size_needed_afterwards(x):
    size = 1
    while size < 20:
        size *= 2
    return np.resize(x, size) if size % 3 else "never"


@unrolled
def integers_beyond_64_bits(x):
    a, b = 0, 1
    for _ in range(100):
        a, b = b, a + b
    return a, x


@rolled
def negative_powers(x):
    for k in range(6):
        x[k] *= 10**-k


@rolled
def iterator_and_generator_from_before(x):
    numbers, rng = itertools.count(), np.random.default_rng(0)
    for i in range(6):
        x[i] += next(numbers)
    for i in range(6):
        x[i] += rng.random()


@unrolled
def queue_set_and_text(x):
    recent, seen, text = deque([0.0, 0.0], maxlen=2), set(), ""
    for i in range(6):
        recent.append(x[i])
        seen.add(i % 2)
        text += "ab"
    return recent[0] + 0, seen, text


@unrolled
def list_that_is_replaced_then_changed(x):
    first = current = [x[0]]
    for v in x:
        current[0] += v
        current = [current[0] * 2]
    return first, current


@unrolled
def late_binding_closures(x):
    functions = []
    for i in range(6):
        functions.append(functools.partial(lambda k: x[i] + k, i))  # noqa: B023
    return [f() for f in functions]


@unrolled
def break_from_a_list(x):
    for k, limit in enumerate([6, 4, 2, -20]):  # noqa: B007
        if x[0] > limit:
            break
    return k


@rolled
def ragged_batches(x):
    total = 0.0
    x = np.tile(x, 2)
    for i in range(0, 16, 3):
        total += np.hanning(len(x[i : i + 3])) @ np.convolve(x[i : i + 3], [1.0], "same")
    return total


# Grids


@rolled
def every_index(x):
    grid, order = x.reshape(2, 2, 2), 0
    for i, j, k in np.ndindex(*grid.shape):
        grid[i, j, k] += grid[k, i, j - 1]
        order = 2 * order + j
    for index in np.ndindex(grid.shape[1:]):
        grid[index] *= 2
    return order, i, index


@rolled
def every_index_and_element(x):
    for (i, j), v in np.ndenumerate(x.reshape(2, 4).T):
        x[7 - i] += v * j
        if v > 4:
            break
    return i, j, v


@rolled
def product_of_ranges(x):
    total, count = x[0], (x > 0).sum()
    for n, (i, j) in enumerate(itertools.product(range(count - 2), range(7, count, -2))):
        total = total / 2 + x[i] * x[j] + n
    for i, j in itertools.product(range(1, 4), repeat=2):
        x[i + j] -= x[i]
    return total


@unrolled
def product_takes_its_items_first(x):
    for v, k in itertools.product(x[:3], range(2)):
        x += v + k


# Choosing by a key


@unrolled
def pivot_by_key(x):
    row = max(range(1, 6), key=lambda i: abs(x[i]) // 2)
    return row, x[row], min(x, key=abs), max("a", "bc", key=len), min([], key=abs, default=None)


# Lists and tuples that data indexes


@unrolled
def data_indexes_a_mixed_tuple(x):
    return (1, 2.5)[x[:2].argmax()]


TURNS = [3, -1, 0, 7]


@rolled
def data_indexes_lists_of_numbers(x):
    place, total, counts = 0, np.float32(0), [0, 1]
    for i in range(200):
        v = x[i % 8]
        place += TURNS[int(v) % 4 - 2]
        total += (0.5, 2.0)[bool(v > 0)] * [x[0], x[1]][np.uint8(v > 3)].astype(np.float32)
        counts[0] += counts[int(v < 0)] % 5 + 1
    return place, total, counts, TURNS[x[:4].argmax()]


@rolled
def data_indexes_beyond_a_list(x):
    total = 0
    for i in range(200):
        total += TURNS[int(x[i % 8])]
    return total


@pytest.mark.parametrize("function", ROLLED + UNROLLED, ids=lambda f: f.__name__)
def test_agrees_with_python(function):
    compiled = tenfold.compile(function)
    for x in INPUTS:
        outcome = assert_agrees(function, x, compiled=compiled, rtol=1e-14)
        if isinstance(outcome, Diverged | AssertionError | KeyError):
            with pytest.raises(type(outcome)) as expected:
                function(x.copy())
            assert str(expected.value).startswith(str(outcome))
            assert getattr(outcome, "step", None) == getattr(expected.value, "step", None)
    if function is not every_way_raises:
        assert bool(loops_in(function, X)) == (function in ROLLED)
