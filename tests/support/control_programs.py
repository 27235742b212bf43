"""Programs that catch errors which depend on data, and recursions that data steers."""

import math

import numpy as np
import scipy.linalg
import scipy.optimize

from support.observing import program


class TooSteep(Exception):
    pass


def checked_root(v):
    if v < -1:
        raise TooSteep(f"{v:.2f} is too low")
    return math.sqrt(v)


# try


@program
def jitter_until_it_factorises(x, ids):
    a, jitter = np.diag(x[:4]), 0.1
    while True:
        try:
            return np.linalg.cholesky(a + jitter * np.eye(4)), jitter
        except np.linalg.LinAlgError:
            jitter *= 2


@program
def what_came_before_the_error_stays(x, ids):
    done = 0
    try:
        for k in ids:
            x[k * 7] += 1
            done += 1
    except IndexError:
        done = -done
    else:
        x[0] = 9
    finally:
        x[1] = done
    return done


@program
def each_handler_gets_its_own(x, ids):
    counts, total = [0, 0], 0.0
    for v in x:
        try:
            total += checked_root(v)
        except TooSteep as error:
            print("steep:", error)
            counts[0] += 1
            continue
        except ValueError:
            counts[1] += 1
        total += 1
    return counts, total


@program
def an_inner_try_passes_it_on(x, ids):
    steps = []
    try:
        try:
            steps.append(x[ids[0] * 9] + 1 / int(ids[1] - ids[2]))
            steps.append(checked_root(x[0]))
        except IndexError:
            steps.append("index")
        finally:
            steps.append("cleaned")
    except (ZeroDivisionError, TooSteep):
        steps.append("outer")
    return steps


@program
def a_handler_raises_again(x, ids):
    try:
        return checked_root(x[0]) + checked_root(x[1])
    except ValueError:
        if ids[0] == 0:
            raise
        return -1


@program
def a_missing_key_is_caught(x, ids):
    counts = {}
    for k in ids:
        try:
            counts[k] += 1
        except KeyError:
            counts[k] = 1
    return counts


@program
def a_host_calls_error_is_caught(x, ids):
    try:
        return scipy.optimize.brentq(lambda t: t * t - x[:9].max(), 0, 5)
    except ValueError as error:
        return f"no root: {error}"


# Recursion


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


@program
def two_calls_in_one_expression(x, ids):
    return fibonacci(ids[0] + 8)


@program
def union_find(x, ids):
    parent = np.arange(10)

    def find(k):
        if parent[k] != k:
            parent[k] = find(parent[k])
        return parent[k]

    for i in range(0, 12, 2):
        parent[find(ids[i])] = find(ids[i + 1])
    return parent


@program
def depth_first(x, ids):
    seen, order, time = set(), [], 0

    def visit(v):
        nonlocal time
        seen.add(v)
        for w in ids[3 * v : 3 * v + 3]:
            if w not in seen:
                visit(w)
        time += 1
        order.append((v, time))

    visit(ids[-1])
    return order


@program
def a_recursion_counts_in_a_closure(x, ids):
    calls, depths = 0, np.zeros(10)

    def halve(v, depth):
        nonlocal calls
        calls += 1
        depths[depth] += 1
        if v > 0.3:
            halve(v / 2, depth + 1)
            halve(v / 3, depth + 1)

    halve(abs(x).max(), ids[0] * 0)
    return calls, depths


def merge_sort(v):
    if len(v) <= 1:
        return v.copy()
    left, right = merge_sort(v[: len(v) // 2]), merge_sort(v[len(v) // 2 :])
    return np.insert(left, np.searchsorted(left, right), right)


@program
def halves_of_an_array(x, ids):
    return merge_sort(x[x > -0.5])


def quicksort(items):
    if len(items) <= 1:
        return items
    pivot = items[0]
    return quicksort([v for v in items if v < pivot]) + [pivot] + quicksort([v for v in items if v > pivot])


@program
def lists_go_down_and_come_back(x, ids):
    return quicksort(x.tolist())


class Board:
    def __init__(self, size):
        self.size, self.columns = size, np.zeros(9, int)

    def solutions(self, row=0):
        if row == self.size:
            return 1
        total = 0
        for column in range(self.size):
            if all(abs(self.columns[r] - column) not in (0, row - r) for r in range(row)):
                self.columns[row] = column
                total += self.solutions(row + 1)
        return total


@program
def queens(x, ids):
    return Board(4 + ids[0] % 4).solutions()


def simpson(f, a, b, tolerance):
    middle = (a + b) / 2
    coarse, fine = (b - a) * f(middle), (b - a) * (f(a) + 4 * f(middle) + f(b)) / 6
    if abs(coarse - fine) < tolerance:
        return fine
    return sum(simpson(f, lo, hi, tolerance / 2) for lo, hi in ((a, middle), (middle, b)))


@program
def adaptive_quadrature(x, ids):
    return simpson(np.cos, x[0], x[0] + 3, 1e-4)


def depth(n):
    return 0 if n == 0 else 1 + depth(n - 1)


@program
def too_deep(x, ids):
    return depth(ids[0] * 10_000)
