"""What a call leaves behind when it raises for its data: arrays, stores and prints, as Python leaves them."""

import contextlib
import copy
import io
import warnings
from types import SimpleNamespace

import numpy as np
import pytest

import tenfold

GOOD = np.array([0, 3, 1, 5, 2, 4])
BAD = [np.where(np.arange(6) == position, 9, GOOD) for position in (0, 2, 5)]
TICKS = 0


class State:
    def __init__(self):
        self.calls, self.depth, self.busy, self.total = 0, 0, False, np.float64(0)
        self.w, self.v, self.log = np.arange(6.0), np.ones(6), {"last": 0.0}


def described(x, seen):
    """With each array's place among those that share its memory."""
    if isinstance(x, np.ndarray):
        shared = [np.shares_memory(x, other) for other in seen]
        seen.append(x)
        return x.dtype.name, np.round(x, 9).tolist(), shared
    if isinstance(x, State | SimpleNamespace):
        return described(vars(x), seen)
    if isinstance(x, dict):
        return {key: described(item, seen) for key, item in x.items()}
    if isinstance(x, tuple | list):
        return [described(item, seen) for item in x]
    return type(x).__name__, x.args if isinstance(x, Exception) else x


def outcome(function, ids):
    global TICKS
    TICKS, state, x = 0, State(), np.linspace(1, 6, 6)
    first = copy.copy(state)
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        try:
            result = function(state, x, ids)
        except Exception as error:
            result = type(error).__name__
    return described([result, state, first, x, TICKS], []), printed.getvalue()


def assert_leaves_the_same(function, plain=None, **options):
    compiled = tenfold.compile(function, **options)
    for ids in (GOOD, *BAD, GOOD):
        assert outcome(compiled, ids) == outcome(plain or function, ids)
    assert compiled.cache_info().misses == 1


def checked(ids):
    if ids.max() > 5:
        raise ValueError(f"{ids.max()} is too large")


def write_after(s, x, ids):
    checked(ids)
    s.w -= x


def writes_on_both_sides(s, x, ids):
    x[1:] += 1
    y = x[ids]
    x *= y
    s.w[0] = x[ids[::-1]][0]


def stores_on_both_sides(s, x, ids):
    global TICKS
    s.calls += 1
    s.log["last"], s.extra, TICKS = x.sum(), [x * 2, "a"], TICKS + 1
    assert ids.max() < 6
    s.calls += 10
    s.extra[0] += 1
    s.extra.append(None)
    del s.busy


def stored_views(s, x, ids):
    table = np.outer(x, x).T
    s.table, s.row, s.tail, s.same, s.positive = table, table[1], x[2:], s.v, x[x > 2]
    table[1] += 1
    y = x[ids]
    table[1] += y


def effects_of_the_raising_path(s, x, ids):
    print("before", x[0])
    if ids.max() > 5:
        s.busy, s.total = True, x.sum()
        x[0] = -1
        print(f"giving up at {ids.argmax()}", x)
        raise KeyError("no")
    print("after")


def rolled_loop(s, x, ids):
    for i in range(len(ids)):
        s.calls += 1
        s.v[i] = x[ids[i]]
        s.total += s.v[i]
        x[i] *= 2


def independent_steps(s, x, ids):
    for i in range(len(ids)):
        s.v[i] = x[ids[i]] + 1


def print_before_a_raise_in_a_loop(s, x, ids):
    i = 0
    while i < len(ids):
        x[i] += 1
        if ids[i] > 1:
            s.depth += 1
            if ids[i] > 5:
                print("bad", i)
                raise RuntimeError
        i += 1


def prints_of_an_unrolled_loop(s, x, ids):
    for i in range(len(ids)):
        print(i, x[ids[i]])
        if x[i] > 3:
            print("large")


def many_prints(s, x, ids):
    for i in range(len(ids)):
        x = x * 2
        print(x[i], x[:2], x[i] > 9, ids[i], np.outer(x, x)[:2].T, np.arange(300) * x[0], x[:0])
        if ids[i] > 5:
            raise ValueError


def swapped_buffers(s, x, ids):
    u, v = s.w, s.v
    for step in range(len(ids)):
        for i in range(len(x)):
            v[i] = u[i] + x[ids[step] if i == 3 else 0]
        u, v = v, u


def chosen_buffer(s, x, ids):
    s.made = np.zeros(6)
    u = s.w if ids[0] > 5 or ids[2] > 5 else s.made
    for i in range(len(ids)):
        u[i] = 7
        u[i] += x[ids[i]]


def singular(s, x, ids):
    x += 1
    s.w[:2] = np.linalg.solve(np.diag([1.0, 9 - ids.max()]), x[:2])


def division(s, x, ids):
    for i in range(len(ids)):
        s.calls += 1
        s.depth += 12 // (9 - int(ids[i]))


def cleanup(s, x, ids):
    s.busy = True
    try:
        x += x[ids]
    finally:
        s.busy = False
        s.calls += 1
        print("done", x[0])


def rollback(s, x, ids):
    saved, done = s.w.copy(), False
    try:
        for i in range(len(ids)):
            s.w[i] += x[ids[i]]
        done = True
    finally:
        if not done:
            s.w[:] = saved


def raised_again(s, x, ids):
    try:
        try:
            x[0] = 0
            checked(ids)
        except KeyError:
            s.calls = -1
            raise
        except ValueError:
            s.depth: int = 3
            x[1] = x.sum()
            raise
        else:
            s.depth = 4
    finally:
        s.total = x[1]


def translated(s, x, ids):
    try:
        return x[ids]
    except IndexError:
        s.calls += 1
        raise KeyError(f"there is no {ids.max()}") from None


def handler_that_chooses(s, x, ids):
    try:
        return x[ids]
    except LookupError:
        if ids[0] > 5:
            s.depth = 1
            raise KeyError from None
        s.calls += 1
        raise


class Transaction:
    def __init__(self, state):
        self.state = state

    def __enter__(self):
        self.saved = self.state.w.copy()
        self.state.depth += 1

    def __exit__(self, kind, error, traceback):
        self.state.depth -= 1
        if kind is not None:
            print("undoing", kind.__name__)
            self.state.w[:] = self.saved


def manager(s, x, ids):
    with np.errstate(all="ignore"), Transaction(s):
        s.w += 1
        with Transaction(s):
            s.w += x[ids]


@contextlib.contextmanager
def nested(state):
    state.depth += 1
    try:
        yield
        state.calls += 1
    except IndexError:
        state.busy = True
        raise
    finally:
        state.depth -= 1


def generator_manager(s, x, ids):
    with nested(s):
        x += x[ids]


def stack_of_managers(s, x, ids):
    with contextlib.ExitStack() as stack:
        stack.callback(print, "closed")
        stack.enter_context(nested(s))
        s.w += 1
        x += x[ids]


def abandoned_generator(s, x, ids):
    def positions():
        try:
            yield from range(3)
        except IndexError:
            s.busy = True
            raise
        finally:
            s.calls += 1

    for i in positions():
        x[i] = x[ids[i]]


def recursion(s, x, ids, level=12):
    s.depth += 1
    try:
        return recursion(s, x, ids, level - 1) if level else x[ids]
    finally:
        s.depth -= 1


def stored_for_a_while(s, x, ids):
    s.calls += 1
    y = x[ids]
    s.helper = lambda: y
    z = s.helper() * 2
    del s.helper
    return z


PROGRAMS = [
    *(write_after, writes_on_both_sides, stores_on_both_sides, stored_views, effects_of_the_raising_path),
    *(rolled_loop, independent_steps, print_before_a_raise_in_a_loop, prints_of_an_unrolled_loop),
    *(many_prints, swapped_buffers, chosen_buffer, singular, division, cleanup, rollback, raised_again),
    *(handler_that_chooses, manager, generator_manager, stack_of_managers, abandoned_generator, recursion),
    *(translated, stored_for_a_while),
]


@pytest.mark.parametrize("function", PROGRAMS, ids=lambda x: x.__name__)
def test_state_is_pythons(function):
    assert_leaves_the_same(function)


@pytest.mark.parametrize("function", [stores_on_both_sides, cleanup], ids=lambda x: x.__name__)
def test_on_a_device(function, device):
    assert_leaves_the_same(function, device=device)


def loss(x, s, ids):
    s.calls += 1
    s.v += 1
    x[0] = 2
    print("loss")
    total = (x[ids] ** 2).sum()
    s.calls += 1
    return total


def test_inside_grad():
    def step(differentiated, s, x, ids):
        s.w += 1
        try:
            differentiated(x, s, ids)
        finally:
            s.depth += 1
        s.w += x[ids[::-1]]

    assert_leaves_the_same(
        lambda *args: step(tenfold.grad(loss), *args), plain=lambda *args: step(loss, *args)
    )


def test_an_error_that_tracing_finds_inside_grad():
    def failing(x, s, ids):
        s.total = loss(x, s, ids)
        raise KeyError

    compiled = tenfold.compile(lambda s, x, ids: tenfold.grad(failing)(x, s, ids))
    for ids in (GOOD, BAD[0]):
        assert outcome(compiled, ids) == outcome(lambda s, x, ids: failing(x, s, ids), ids)


def test_inside_scan_and_cond():
    def step(s, x, index):
        s.w[0] += 1
        s.v[index] = x[index]

    def transformed(s, x, ids):
        s.calls += 1

        def body(carry, index):
            tenfold.cond(index > 0, lambda: step(s, x, index), lambda: None)
            return carry, None

        tenfold.scan(body, 0, ids)

    def plain(s, x, ids):
        s.calls += 1
        for index in ids[ids > 0]:
            step(s, x, index)

    assert_leaves_the_same(transformed, plain)


def test_inside_vmap_and_a_custom_rule():
    @tenfold.custom_jvp
    def pick(x, index):
        return x[index]

    pick.defjvp(lambda primals, tangents: (pick(*primals), tangents[0][primals[1]]))

    def transformed(s, x, ids):
        x *= 2
        s.total = x.sum()
        s.w += tenfold.grad(lambda x: tenfold.vmap(lambda index: pick(x, index))(ids).sum())(x)

    def plain(s, x, ids):
        x *= 2
        s.total = x.sum()
        s.w += np.ones(6)[ids]

    assert_leaves_the_same(transformed, plain)


def test_byte_swapped_argument():
    def function(x, ids):
        x += 1
        x += x[ids]

    x = np.zeros(6, np.dtype(float).newbyteorder())
    with pytest.raises(IndexError):
        tenfold.compile(function)(x, BAD[0])
    assert x.tolist() == [1] * 6


def test_tensors_are_stored_as_tensors():
    def function(s, x, ids):
        s.double, s.tail = x * 2, x[1:]
        return x[ids]

    s, x = SimpleNamespace(), tenfold.Tensor(np.arange(6.0), requires_grad=False)
    with pytest.raises(IndexError):
        tenfold.compile(function)(s, x, BAD[0])
    assert isinstance(s.double, tenfold.Tensor) and isinstance(s.tail, tenfold.Tensor)
    assert (s.double.tolist(), s.tail.tolist()) == ([0, 2, 4, 6, 8, 10], [1, 2, 3, 4, 5])


def test_a_handler_may_keep_the_exception():
    def function(s, x, ids):
        try:
            return x[ids]
        except IndexError as error:
            s.error = error
            raise

    with pytest.raises(IndexError) as raised:
        tenfold.compile(function)(s := SimpleNamespace(), np.ones(6), BAD[0])
    assert s.error is raised.value


def test_prints_need_no_states():
    def function(x):
        for _ in range(60):
            x = x * 1.1
            assert np.isfinite(x).all()
            print(x.sum())

    text = tenfold.compile(function).lower(np.ones(2)).ir("traced")
    assert text.count("ten.host_call") == 1 and "frame_state" not in text


def test_a_function_without_effects_has_no_states():
    def function(x, ids):
        with np.errstate(all="ignore"):
            try:
                y = x[ids]
            finally:
                z = x + 1
        return y + z

    text = tenfold.compile(function).lower(np.ones(6), GOOD).ir("traced")
    assert "ten.check" in text and "frame_state" not in text and "ten.cond" not in text


def warns(s, x, ids):
    x += 1
    if ids.max() > 5:
        warnings.warn("large", stacklevel=1)
    x += 1
    s.calls += 1


def test_a_warning_under_an_error_filter_is_a_raise():
    compiled = tenfold.compile(warns)
    for action in ("ignore", "error", "ignore"):
        with warnings.catch_warnings(action=action):
            assert [outcome(compiled, ids) for ids in (GOOD, BAD[0])] == [
                outcome(warns, ids) for ids in (GOOD, BAD[0])
            ]


@pytest.mark.parametrize("action", ["ignore", "error"])
def test_a_filter_inside_decides(action):
    def function(s, x, ids):
        with warnings.catch_warnings(action=action, category=UserWarning):
            warns(s, x, ids)

    with warnings.catch_warnings(action="error"):
        assert_leaves_the_same(function)
