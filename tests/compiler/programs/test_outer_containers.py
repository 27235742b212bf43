"""Lists, deques, dictionaries and sets that the function is given, or reaches."""

from collections import deque

import numpy as np
import pytest

import tenfold
from support.observing import assert_same_program

X = np.linspace(-1, 1, 40)


class Simulation:
    def __init__(self):
        self.history, self.recent, self.seen = [np.zeros(2)], deque(maxlen=3), set()

    def step(self, x):
        self.history.append(self.history[-1] + x[:2] * len(self.history))
        self.recent.append(x.sum())
        self.seen.add(int(x[0] * 10))


def test_a_growing_history_compiles_once():
    simulation = Simulation()
    assert_same_program(Simulation.step, *((simulation, X * k) for k in range(1, 6)))


def test_what_is_appended_before_an_error_stays():
    def f(x, log):
        for i in range(len(x) + 1):
            if x[i] > 0:
                log.append(i)

    log = [7]
    assert_same_program(f, (X, log), (X, log))


def test_a_history_that_is_read_is_data():
    def f(x, log):
        log.append(x.max())
        return np.mean(log), log[0]

    log = [np.float64(1), np.float64(2)]
    assert_same_program(f, *((X * k, log) for k in range(8)), compilations=2)


def test_a_dictionary_keeps_what_each_call_counts():
    def f(ids, counts):
        for k in ids:
            counts[int(k)] = counts.get(k, 0) + 1

    counts = {1: 1, 2: 2}
    assert_same_program(f, *((np.arange(k, k + 20) % 50, counts) for k in range(6)), compilations=2)


def test_a_large_graph_is_data():
    def f(graph, weights, node):
        total = 0.0
        for _ in range(100):
            for other, length in weights[node].items():
                total += length * other
            node = graph[node][-1]
        return total, node

    def call(n):
        graph = [[(v + k) % n for k in range(1 + v % 4)] for v in range(n)]
        return graph, {v: {w: 1 if w % 2 else 0.5 for w in graph[v]} for v in range(n)}, 1

    compiled = assert_same_program(f, call(300), call(400), call(500), compilations=2)
    assert len(compiled.lower(*call(300)).function.body.args) < 20


def test_a_long_list_is_sorted_in_place():
    def f(pairs):
        pairs.sort(key=lambda pair: pair[1])
        return pairs.pop()

    assert_same_program(f, ([(n, float(np.sin(n))) for n in range(500)],))


def test_the_rows_of_a_nested_list_are_written_where_they_are():
    def f(grid, ids):
        for k in ids:
            grid[k][k % 3] += 1

    rows = [[0] * 3 for _ in range(12)]
    grid = list(rows)
    tenfold.compile(f)(grid, np.arange(40) % 12)
    assert all(a is b for a, b in zip(grid, rows, strict=True))
    assert rows == [[(3 + (k < 4)) * (j == k % 3) for j in range(3)] for k in range(12)]


def test_an_argument_in_a_history_comes_back_as_itself():
    def f(x):
        history = [x]
        while abs(x).max() > 0.1:
            history.append(x := x / 2)
        return history, history[0]

    history, first = tenfold.compile(f)(X)
    assert history[0] is X and first is X


def same_array_each_step(x):
    history = []
    while abs(x).max() > 0.1:
        x /= 2
        history.append(x)
    return np.array(history)


def same_object_each_step(x):
    history, state = [], Simulation.__new__(Simulation)
    for v in x[x > 0]:
        state.value = v
        history.append(state)
    return [each.value for each in history]


@pytest.mark.parametrize("function", [same_array_each_step, same_object_each_step])
def test_an_item_that_changes_after_it_is_stored_is_refused(function):
    with pytest.raises(tenfold.CompileError, match=r"cannot stay a loop|different lengths or keys"):
        tenfold.compile(function)(X.copy())


def test_a_list_that_is_stored_twice_stays_one():
    def f(x):
        rows, row = [], [0]
        for _ in x[x > 0]:
            rows.append(row)
            rows[0][0] += 1
        return rows

    try:
        assert_same_program(f, (X,))
    except tenfold.CompileError as error:
        assert "copy" in error.way_out
