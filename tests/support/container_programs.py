"""Programs whose containers, and whose kinds of value, the data decides."""

import bisect
import copy
import heapq
import itertools
import math
import random
from collections import Counter, defaultdict, deque, namedtuple
from dataclasses import dataclass
from functools import reduce

import numpy as np

from support.observing import program

Point = namedtuple("Point", "place height")


@dataclass
class Node:
    cost: float
    parent: int


def positives(x):
    return [v for v in x if v > 0]


# Lists


@program
def items_keep_their_types(x, ids):
    found = [0, 0.5]
    for v, k in zip(x, ids, strict=True):
        if v > 1:
            found.append(v)
        elif v < -1:
            found.append(int(k) if k > 4 else None if k > 2 else "low")
    return found


@program
def the_dtype_follows_the_items(x, ids):
    picked = [k for k, v in zip(ids, x, strict=True) if v > 0]
    return np.array(picked), np.array([1, *[]] + positives(x)), np.asarray(picked, np.float32)


@program
def tuples_become_rows(x, ids):
    return np.array([(i, v) for i, v in enumerate(x) if v > 0]), np.array([[k, k] for k in ids if k])


@program
def a_history_of_arrays(x, ids):
    history = [x]
    while np.abs(x).max() > 0.1:
        x = x / 2
        history.append(x)
    return np.array(history), np.stack(history, 1), np.hstack(history), np.column_stack(history), history


@program
def pieces_of_any_length(x, ids):
    pieces = [x[i : i + k] for i, k in enumerate(ids)]
    return np.concatenate(pieces), pieces[7].sum(), [len(p) for p in pieces]


@program
def a_stack(x, ids):
    stack, spans = [], np.zeros(len(x), int)
    for i in range(len(x)):
        while stack and x[stack[-1]] <= x[i]:
            stack.pop()
        spans[i] = i - stack[-1] if stack else i + 1
        stack.append(i)
    return spans, stack


@program
def list_methods(x, ids):
    items = [k for k in ids if k != 3]
    items.insert(ids[0], 77)
    items.insert(0, 78)
    items.remove(77)
    items.extend(items[2:9:2])
    del items[ids[1]]
    items[ids[2]] = -1
    items.reverse()
    return (
        items.pop(0),
        items.pop(ids[3]),
        items.index(-1),
        items.count(0),
        5 in items,
        items + [1],
        items * 2,
    )


@program
def slices_are_assigned(x, ids):
    route = ids.tolist()
    i, j = min(ids[0], ids[1]), max(ids[0], ids[1]) + 3
    route[i:j] = route[i:j][::-1]
    route[i : i + 1] = [1, 2, 3]
    del route[:j]
    return route


@program
def a_bad_index_raises(x, ids):
    return positives(x)[3]


@program
def a_list_grows_while_it_is_gone_through(x, ids):
    order, seen = [0], np.zeros(60, bool)
    for v in order:
        for w in (v * 2 + ids[v]) % 60, (v + 7) % 60:
            if not seen[w]:
                seen[w] = True
                order.append(w)
    return order


@program
def reductions_of_a_list(x, ids):
    items = positives(x)
    best = max(range(len(x)), key=lambda i: x[i])
    product = reduce(lambda a, b: a * b, items, 1.0)
    return sum(items), max(items, default=None), any(v > 1 for v in items), best, product, min(x), len(items)


@program
def sorting(x, ids):
    pairs = [(k, v) for k, v in zip(ids, x, strict=True) if v > -1]
    ranked = sorted(range(len(ids)), key=lambda i: ids[i], reverse=True)
    return sorted(pairs), ranked, sorted([x[0], x[1], x[2]]), sorted(pairs, key=lambda p: -p[0])[:3]


@program
def records(x, ids):
    nodes, points, notes = [], [], []
    for i in range(len(x)):
        if x[i] > -0.5:
            nodes.append(Node(x[i], i - 1))
            points.append(Point(i, x[i]))
            notes.append({"step": i, "text": f"{x[i]:.2f}"})
    return nodes, points, notes, sum(n.cost for n in nodes), points[-1].height, notes[0]["step"]


@program
def a_table_of_lists(x, ids):
    a, b = ids[:25], ids[25:]
    table = [[0] * (len(b) + 1) for _ in range(len(a) + 1)]
    for i in range(len(a)):
        for j in range(len(b)):
            table[i + 1][j + 1] = table[i][j] + 1 if a[i] == b[j] else max(table[i][j + 1], table[i + 1][j])
    return table[-1][-1], np.array(table)


@program
def adjacency_lists(x, ids):
    neighbours = [[] for _ in range(10)]
    for i in range(len(ids) - 1):
        neighbours[ids[i]].append(ids[i + 1])
    return neighbours, [sum(row) for row in neighbours], sum(w for w in neighbours[ids[0]])


@program
def runs_are_grouped(x, ids):
    groups, current = [], []
    for v in x:
        current.append(v)
        if v > 0.5:
            groups.append(current)
            current = []
    return groups, current


@program
def paths_in_a_queue(x, ids):
    queue, done = deque([(0, [0])]), []
    while queue:
        node, path = queue.popleft()
        if len(path) == 4:
            done.append(path)
            continue
        for step in range(1 + ids[node] % 3):
            queue.append((node + step + 1, path + [node + step + 1]))
    return done


@program
def the_best_route_so_far(x, ids):
    route = list(range(12))
    best, least = route[:], math.inf
    for k in range(50):
        i, j = ids[k], ids[k + 1]
        route[i], route[j] = route[j], route[i]
        if (cost := sum(x[n] * place for place, n in enumerate(route))) < least:
            best, least = route.copy(), cost
    return best, least


@program
def weights_are_indexed_by_data(x, ids):
    weights, functions = [np.eye(2) / (k + 1) for k in range(10)], [np.sin, np.cos, abs]
    moves, state = [(0, 1), (1, 0), (0, -1), (-1, 0)], x[:2]
    for k in ids:
        state = functions[k % 3](weights[k] @ state) + moves[k % 4][0]
    return state


@program
def arrays_in_a_list_are_written(x, ids):
    sums, few = [np.zeros(2) for _ in range(10)], [np.zeros(2), np.zeros(3)]
    for k, v in zip(ids, x, strict=True):
        sums[k] += v
        few[k % 2] += v
    return sums, few


@program
def lists_are_compared(x, ids):
    a, b = [k for k in ids if k > 3], [k for k in ids if k > 4]
    return a == b, a < b, a != [], (ids[0], ids[1]) < (ids[2], ids[3]), (ids[0], 1) in [(0, 1), (6, 1)]


@program
def data_chooses_a_key_that_is_text(x, ids):
    counts, last = {}, {"up": 0.0, "down": 0.0}
    for v in x:
        key = "up" if v > 0 else "down"
        counts[key] = counts.get(key, 0) + 1
        last[key] = v
    return counts, last


@program
def copies_are_their_own(x, ids):
    a = positives(x)
    b, c, same = list(a), copy.deepcopy(a), a
    a.append(1.0)
    b.clear()
    return a, b, c, len(same)


@program
def lists_are_shuffled(x, ids):
    items = list(range(20))
    random.shuffle(items)
    np.random.shuffle(items)
    return items, random.choice(items), np.random.choice(items)


@program
def nested_comprehensions(x, ids):
    grid = np.array([[a * b for a in x] for b in x[:40]])
    return grid, [(i, j) for i in range(20) for j in range(i) if ids[i] == ids[j]]


@program
def tuples_of_itertools(x, ids):
    total = 0.0
    for a, b, c in itertools.combinations(x[:20], 3):
        if a > 1.5:
            break
        total += a * b - c
    for i, j in itertools.permutations(range(9), 2):
        total += x[i] * j
    for a, k in itertools.product(x, ids):
        total += a * k
    return total, [b - a for a, b in itertools.pairwise(x)], list(map(abs, x))


# Deques and heaps


@program
def a_sliding_window(x, ids):
    window, both, means = deque(maxlen=5), deque(), []
    for v in x:
        window.append(v)
        means.append(sum(window) / len(window))
        if v > 0:
            both.appendleft(v)
        elif both:
            both.pop()
    both.rotate(ids[0])
    return means, window, both


@program
def a_heap(x, ids):
    heap = [(v, k) for v, k in zip(x[:30], ids, strict=False)]
    heapq.heapify(heap)
    out = []
    for v in x[30:]:
        if v > 0:
            heapq.heappush(heap, (v, 0))
        else:
            out.append(heapq.heappop(heap))
    return heap, out


@program
def the_largest_few(x, ids):
    heap = [-9.0] * 4
    for v in x:
        heapq.heappushpop(heap, v)
    return heap, heapq.nsmallest(3, positives(x))


@program
def bisection(x, ids):
    ordered = []
    for v in x:
        bisect.insort(ordered, v)
    return ordered, bisect.bisect_left(ordered, 0.0), bisect.bisect([0, 2, 4], ids[0])


# Dictionaries and sets


@program
def a_dictionary_with_tuple_keys(x, ids):
    table = {(0, 0): 1.0}
    for i in range(len(x) - 1):
        key = ids[i], ids[i + 1] // 3
        table[key] = table.get(key, 0) + x[i]
        if x[i] < -1 and key in table:
            del table[key]
    return table, len(table), list(table), {k: v for k, v in table.items() if v > 0}


@program
def equal_numbers_are_one_key(x, ids):
    table = {1: "int", 2.5: "float"}
    for k in ids:
        table[k / 2] = "half"
    return table, table.pop(ids[0] / 2), table.pop(99, None), table.setdefault(ids[1], "new"), table.popitem()


@program
def a_missing_key_raises(x, ids):
    return {k: v for k, v in zip(ids, x, strict=True)}[7]


@program
def values_by_default(x, ids):
    q, members = defaultdict(lambda: np.zeros(3)), defaultdict(list)
    for i in range(len(x) - 1):
        q[ids[i]][i % 3] += 0.5 * (x[i] + q[ids[i + 1]].max() - q[ids[i]][i % 3])
        members[ids[i]].append(i)
    return dict(q), members


@program
def counting(x, ids):
    counts = Counter(ids)
    counts[3] += 2
    return counts, counts.most_common(3), counts[11], max(counts, key=counts.get)


@program
def a_constant_graph(x, ids):
    graph = {n: {(n + 1) % 10: 1.0, (3 * n + 2) % 10: 2.5} for n in range(10)}
    names = {0: "zero", 1: "one"}
    return sum(w for k in ids for _, w in graph[k].items()), names.get(ids[0], "many")


@program
def a_walk_avoids_itself(x, ids):
    seen, place = {(0, 0)}, (0, 0)
    for k in ids:
        dx, dy = [(0, 1), (1, 0), (0, -1), (-1, 0)][k % 4]
        if (following := (place[0] + dx, place[1] + dy)) not in seen:
            seen.add(place := following)
    return seen, list(seen), place


@program
def set_algebra(x, ids):
    a, b = set(ids[:6]), {k for k in ids[6:12]}
    return a | b, a & b, a - b, a ^ b, a <= b, a == b, sorted(a), a.isdisjoint(b)


@program
def a_greedy_tour(x, ids):
    left, tour = set(range(1, 20)), [0]
    while left:
        tour.append(min(left, key=lambda n: abs(x[n] - x[tour[-1]])))
        left.remove(tour[-1])
    return tour


@program
def a_work_list(x, ids):
    pending, total = set(ids), 0
    while pending:
        if (k := pending.pop()) > 50:
            pending.discard(k)
        total += k
    return total


@program
def a_dictionary_may_not_grow_meanwhile(x, ids):
    table = dict(zip(ids, x, strict=True))
    for k in table:
        if k > 0:
            table[k + 100] = 0.0
    return table


# Variables that differ between paths


@program
def none_or_an_array(x, ids):
    best = None
    for i in range(0, 58, 2):
        if x[i] > 0 and (best is None or x[i] > best[0]):
            best = x[i : i + 2].copy()
    return best, best is not None and best.sum()


@program
def none_is_no_number(x, ids):
    found = None
    if x[:9].max() > 0:
        found = x[0]
    return found + 1


@program
def unbound_on_one_path(x, ids):
    for v in x:
        if v > 0:
            last = v
    copied = last
    return 1 if copied is None else 2


@program
def a_number_or_an_array(x, ids):
    y = x if x[0] > 0 else 2
    z = x.reshape(6, 10) if x[1] > 0 else x
    x += y
    return y * 2, z.sum(axis=0), z.shape, np.ndim(y), isinstance(y, int), len(z)


@program
def strings_are_states(x, ids):
    state, changes = "rest", 0
    for v in x:
        new = "up" if v > 0.5 else "down" if v < -0.5 else state
        changes += new != state
        state = new
    print("ends", state, f"{state.upper()}!")
    return state, changes, {"up": 1, "down": -1, "rest": 0}[state], state in ("up", "down")


@program
def a_search_gives_a_pair_or_nothing(x, ids):
    def find(limit):
        for i, v in enumerate(x):
            if v > limit:
                return i, v

    if (found := find(1.0)) is None:
        return -1
    i, v = found
    return i * v


@program
def functions_are_chosen(x, ids):
    step = np.sin if x[0] > 0 else math.cos
    return step(x[1])
