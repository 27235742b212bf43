"""An error that compiled code cannot swallow is refused by the call that raises it."""

import contextlib

import numpy as np
import pytest

import tenfold

GOOD, BAD = np.array([0, 3, 1, 5, 2, 4]), np.array([9, 3, 1, 5, 2, 4])


class Ignore:
    def __enter__(self):
        pass

    def __exit__(self, *error):
        return True


def swallowed_by_exit(x, ids):
    with Ignore():
        x = x[ids]
    return x


def swallowed_by_a_stack(x, ids):
    with contextlib.ExitStack() as stack:
        stack.enter_context(Ignore())
        x = x[ids]
    return x


def swallowed_by_finally(x, ids):
    try:
        x = x[ids]
    finally:
        return x  # noqa: B012


def sometimes_swallowed(x, ids):
    try:
        return x[ids]
    except IndexError:
        if len(x) > 2:
            return x
        raise


def untraceable_handler(x, ids):
    try:
        return x[ids]
    except IndexError:
        open(__file__).close()
        raise


def without_source():
    exec("def f(x, ids):\n try: return x[ids]\n except IndexError: return x", namespace := {})
    return namespace["f"]


@pytest.mark.parametrize(
    "function",
    [
        *(swallowed_by_exit, swallowed_by_a_stack, swallowed_by_finally, sometimes_swallowed),
        *(untraceable_handler, without_source()),
    ],
    ids=lambda x: x.__name__,
)
def test_only_a_failing_call_is_refused(function):
    compiled, x = tenfold.compile(function), np.arange(6.0)
    assert compiled(x, GOOD).tolist() == GOOD.tolist()
    with pytest.raises(tenfold.CompileError, match="after the IndexError") as raised:
        compiled(x, BAD)
    assert isinstance(raised.value.__cause__, IndexError)


def test_a_generator_that_swallows_is_refused():
    @contextlib.contextmanager
    def ignoring():
        try:  # noqa: SIM105
            yield
        except IndexError:
            pass

    def function(x, ids):
        with ignoring():
            return x[ids]

    with pytest.raises(tenfold.CompileError, match="would catch an IndexError"):
        tenfold.compile(function)(np.ones(6), BAD)


def test_an_error_of_scalars_is_swallowed():
    def function(x, n):
        with Ignore():
            x = x + 1 / n
        return x

    compiled = tenfold.compile(function)
    assert [compiled(np.ones(()), n) for n in (2, 0, 4)] == [1.5, 1, 1.25]
