"""Recurrences of every lag and direction give Python's answer, with their last elements in carries."""

import itertools

import numpy as np

import tenfold
from support.agreement import assert_agrees


def recurrence(lags, steps, axis):
    def sweep(table, x):
        for j in range(1, 7):
            for i in steps:
                total = x[i]
                for lag in lags:
                    total = total * 3 + (table[j, i - lag] + table[j - 1, i] if axis else table[i - lag, j])
                table[(j, i) if axis else (i, j)] = total % 1009

    return sweep


def test_lags_and_directions(sample):
    table = np.random.default_rng(0).integers(0, 1000, (30, 30))
    lags = [(1,), (2,), (1, 2), (4, 1), (-1,), (-2, -4), (1, -1, 0), (5, 3)]
    ranges = [range(5, 25), range(24, 4, -1), range(5, 25, 2), range(24, 4, -2), range(20)]
    for case in sample(itertools.product(lags, ranges, (0, 1)), 12):
        assert_agrees(recurrence(*case), table, table[0].copy())


def test_a_recurrence_keeps_its_last_element_in_a_register():
    def smooth(x):
        for i in range(1, len(x)):
            x[i] = 0.5 * (x[i] + x[i - 1])

    assert "phi double" in tenfold.compile(smooth, device="cpu").lower(np.ones(1000)).ir("llvm")
