"""Lays a directed acyclic graph out in layers, from top to bottom."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from itertools import accumulate, pairwise
from statistics import fmean
from typing import Generic, NamedTuple, TypeAlias, TypeVar

from scipy.optimize import isotonic_regression

N = TypeVar("N", bound=Hashable)
Point: TypeAlias = tuple[float, float]

_SWEEPS = 4


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float


class Layout(Generic[N]):
    """`sizes` lists the nodes so that every edge leads forwards. `gap` is across, and then down."""

    def __init__(self, sizes: Mapping[N, Point], edges: Iterable[tuple[N, N]], gap: Point) -> None:
        edges = list(dict.fromkeys(edges))
        self._gap, self._sizes = gap, dict[Hashable, Point](sizes.items())
        self._ranks = _ranks(list(sizes), edges)
        self._above: dict[Hashable, list[Hashable]] = defaultdict(list)
        self._below: dict[Hashable, list[Hashable]] = defaultdict(list)
        chains = {edge: self._chain(*edge) for edge in edges}
        self._layers: list[list[Hashable]] = [[] for _ in range(1 + max(self._ranks.values(), default=-1))]
        for node, rank in self._ranks.items():
            self._layers[rank].append(node)

        self._x: dict[Hashable, float] = dict.fromkeys(self._ranks, 0.0)
        for sweep in range(2 * _SWEEPS + 1):
            for layer in self._layers[:: -1 if sweep % 2 else 1]:
                self._arrange(layer, self._below if sweep % 2 else self._above)
        left = min((x - self._sizes[node][0] / 2 for node, x in self._x.items()), default=0)
        self._x = {node: x - left for node, x in self._x.items()}
        self._heights = [max((self._sizes[node][1] for node in layer), default=0) for layer in self._layers]
        self._tops = [0.0, *accumulate(height + gap[1] for height in self._heights)]

        self.width = max((x + self._sizes[node][0] / 2 for node, x in self._x.items()), default=0)
        self.height = max(self._tops[-1] - gap[1], 0)
        self.boxes = {node: self._box(node) for node in sizes}
        self.routes = {edge: self._route(chain) for edge, chain in chains.items()}
        """Each edge's points. It leaves and reaches each of them going straight down."""

    def _chain(self, start: N, end: N) -> list[Hashable]:
        """An edge has a node without size in each layer that it crosses. Edges from one node share them."""
        chain: list[Hashable] = [start]
        for rank in range(self._ranks[start] + 1, self._ranks[end]):
            chain.append(bend := ("bend", start, rank))
            self._ranks[bend], self._sizes[bend] = rank, (0, 0)
        for upper, lower in pairwise([*chain, end]):
            if upper not in self._above[lower]:
                self._below[upper].append(lower)
                self._above[lower].append(upper)
        return [*chain, end]

    def _arrange(self, layer: list[Hashable], neighbours: dict[Hashable, list[Hashable]]) -> None:
        """Put each node as near to the mean of its neighbours as leaves room for the others."""
        wishes = {node: fmean(self._x[other] for other in neighbours[node] or [node]) for node in layer}
        layer.sort(key=wishes.__getitem__)
        widths = [self._sizes[node][0] for node in layer]
        offsets = [0.0, *accumulate((a + b) / 2 + self._gap[0] for a, b in pairwise(widths))]
        shifts = isotonic_regression([wishes[node] - x for node, x in zip(layer, offsets, strict=False)]).x
        self._x.update(zip(layer, (shifts + offsets[: len(layer)]).tolist(), strict=True))

    def _box(self, node: Hashable) -> Box:
        width, height = self._sizes[node]
        return Box(self._x[node] - width / 2, self._tops[self._ranks[node]], width, height)

    def _route(self, chain: list[Hashable]) -> list[Point]:
        points = []
        for upper, lower in pairwise(chain):
            rank, start, end = (
                self._ranks[upper],
                self._port(upper, lower, self._below),
                self._port(lower, upper, self._above),
            )
            points += [
                (start, self._tops[rank] + self._sizes[upper][1]),
                (start, self._tops[rank] + self._heights[rank]),
            ]
            points.append((end, self._tops[rank + 1]))
        return list(dict.fromkeys(points))

    def _port(self, node: Hashable, other: Hashable, side: dict[Hashable, list[Hashable]]) -> float:
        """Edges spread over the middle of a box, in the order of their other ends."""
        others = sorted(side[node], key=self._x.__getitem__)
        return self._x[node] + ((others.index(other) + 0.5) / len(others) - 0.5) * 0.6 * self._sizes[node][0]


def _ranks(nodes: list[N], edges: list[tuple[N, N]]) -> dict[Hashable, int]:
    """As high as its sources allow; but a node without any comes just above its first user."""
    sources, users = defaultdict(list), defaultdict(list)
    for start, end in edges:
        sources[end].append(start)
        users[start].append(end)
    ranks: dict[Hashable, int] = {}
    for node in nodes:
        ranks[node] = max((ranks[source] + 1 for source in sources[node]), default=0)
    for node in nodes:
        if not sources[node]:
            ranks[node] = min((ranks[user] - 1 for user in users[node]), default=0)
    return ranks
