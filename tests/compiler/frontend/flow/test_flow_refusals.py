"""Loops and branches at the edge of what compiles. Those beyond it are refused with their line."""

import traceback

import numpy as np
import pytest

import tenfold
from support.flow_inputs import X
from support.observing import assert_same_program

REFUSED, COMPILED = [], []


def refused(message):
    return lambda function: REFUSED.append((function, message))


@COMPILED.append
def unbound_on_one_path(x):
    if x[0] > 0:
        y = 1.0
    return y


@COMPILED.append
def results_of_two_ranks(x):
    if x[0] > 0:
        return x
    return x.reshape(2, 4)


@COMPILED.append
def filter_into_a_list(x):
    kept = []
    for v in x:
        if v > 0:
            kept.append(v)
    return kept


@COMPILED.append
def history_of_a_while(x):
    history = []
    while x.sum() < 100:
        x = x + 1
        history.append(x)
    return history


@COMPILED.append
def print_in_a_while(x):
    while x[0] > 0:
        x[0] -= 1
        print("again")


@refused("lie differently in memory")
def write_through_one_of_two_layouts(x):
    y = x[::-1] if x[0] > 0 else x
    y[0] = 1


@refused("one object")
def identity_of_a_choice(x):
    y = x if x[0] > 0 else x + 1
    return y is x


@COMPILED.append
def recursion_on_data(x):
    def halvings(v):
        return 0 if v < 1 else 1 + halvings(v / 2)

    return halvings(x[0])


@COMPILED.append
def handler_of_a_raise_on_data(x):
    try:
        if x[0] > 0:
            raise ValueError
    except ValueError:
        return -x
    return x


@refused("how far its iterator gets")
def break_from_a_shared_iterator(x):
    numbers = iter([1, 2, 3])
    for number in numbers:
        if x[0] > number:
            break
    return list(numbers)


@COMPILED.append
def data_chooses_a_string(x):
    mode = "up" if x[0] > 0 else "down"
    return x if mode == "up" else -x


@COMPILED.append
def data_indexes_a_tuple_of_strings(x):
    return ("low", "high")[x[:2].argmax()]


@COMPILED.append
def data_orders_a_list(x):
    return sorted(x)


@COMPILED.append
def numpy_shuffles_data(x):
    return np.random.default_rng(0).permutation(x)


@pytest.mark.parametrize(("function", "message"), REFUSED, ids=lambda x: getattr(x, "__name__", ""))
def test_refuses_with_the_line(function, message):
    with pytest.raises(tenfold.CompileError, match=message) as raised:
        tenfold.compile(function)(X.copy())
    assert raised.type is tenfold.CompileError and raised.value.line.file == __file__
    assert "\n    \n" not in "".join(traceback.format_tb(raised.tb)), "an empty row of carets"


@pytest.mark.parametrize("function", COMPILED, ids=lambda x: x.__name__)
def test_compiles(function):
    assert_same_program(function, (X.copy(),), (-X,), (X * 3,))
