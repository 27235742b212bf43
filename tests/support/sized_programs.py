"""Random programs whose sizes all come from their arguments, to be compiled once and called with many.

The values are small multiples of a half, so sums are exact in any order.
"""

import contextlib
import linecache
import random
import re
import textwrap
import warnings
from itertools import islice
from unittest import mock

import numpy as np

import tenfold
from support.agreement import assert_agrees
from tenfold import api

_NAMES = "nmk"
_SAMPLES = ((12, 10, 14), (20, 22, 18))
"""A line is kept if it runs at both of these."""
_SIZES = (0, 1, 1, 2, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 47, 64, 65)
_LONG = (129, 300, 1000, 4099, 40_001, 150_000)
_LONGEST_INTERPRETED = 65
_MOST_SORTED = 5000
"""Triton's interpreter takes 4 ms to sort each element."""
_CALLS = 7


def check_sized_program(program, *, device=None):
    """With named sizes, with `dynamic=True` or with neither, and in each case against NumPy."""
    function = program.function()
    compiled = tenfold.compile(function, device=device, dynamic=program.seed % 3 == 1 or None)
    with program.blamed(), warnings.catch_warnings():
        warnings.simplefilter("ignore", tenfold.RecompilationWarning)
        if program.seed % 3 == 0:
            # Some programs need the value of a size, or fail at the one that is traced.
            with contextlib.suppress(tenfold.CompileError, ValueError, IndexError, OverflowError):
                compiled.lower(*(tenfold.Spec(shape, dtype) for shape, dtype, _ in program.types)).compile()
        for sizes in program.calls:
            if device == "triton-interpreter" and max(sizes) > _LONGEST_INTERPRETED:
                continue
            program.sizes = sizes
            arguments, sorts = program.arguments(sizes), re.search("sort|unique|median|1d", program.source)
            if device == "triton-interpreter" and sorts and max(map(np.size, arguments)) > _MOST_SORTED:
                continue
            assert_agrees(function, *arguments, compiled=compiled, rtol=1e-5, atol=1e-5)
    return compiled


def check_sized_gradient(program, *, device=None):
    """Symbolic sizes against constant ones, whose derivatives the other families check."""
    function = program.function()

    def loss(arguments):
        results = function(*(x.copy() for x in arguments))
        return sum(np.sin(np.ravel(x) + np.arange(np.size(x))).sum() for x in results)

    slopes = [tenfold.compile(tenfold.grad(loss), device=device, dynamic=x) for x in (True, False)]
    with program.blamed():
        for sizes in program.calls[:3]:
            program.sizes = sizes
            arguments = [x.astype(float) for x in program.arguments(sizes)]
            try:
                expected = slopes[1](arguments)
            except (tenfold.CompileError, ValueError, IndexError, ZeroDivisionError):
                continue
            for found, wanted in zip(slopes[0](arguments), expected, strict=True):
                np.testing.assert_allclose(
                    found, wanted, rtol=1e-6, atol=1e-6 * (1 + abs(wanted).max(initial=0))
                )


class SizedProgram:
    most_lines = 7

    def __init__(self, seed):
        self.seed, self.random = seed, random.Random(seed)
        self.types = [self._type() for _ in range(self.pick(1, 2, 2, 3))]
        self.names = [f"a{number}" for number in range(len(self.types))]
        self.lines, self.sizes = [], None
        header = f"def program({', '.join(self.names)}):\n"
        self._replay()
        for _ in range(self.random.randint(1, self.most_lines)):
            any(self._try(self.random.choice(self.moves())) for _ in range(20))
        results = [self.names[-1], *self.random.choices(self.names, k=self.pick(0, 1, 2))]
        self.source = header + textwrap.indent(
            "\n".join([*self.lines, f"return {', '.join(results)},\n"]), "    "
        )
        self.calls = list(islice(self._calls(), _CALLS))

    def moves(self):
        return MOVES

    def pick(self, *choices):
        return self.random.choice(choices)

    def _type(self):
        shape = tuple(self.pick(*"nnnmmk", 3, 8, 33) for _ in range(self.pick(1, 1, 2, 2, 2, 3)))
        return shape, self.pick("f8", "f8", "f4", "i8"), self.pick(*"CCCCCF", "reversed", "strided")

    def arguments(self, sizes):
        numbers, values, found = (
            np.random.default_rng([self.seed, *sizes]),
            dict(zip(_NAMES, sizes, strict=True)),
            [],
        )
        for shape, dtype, order in self.types:
            x = numbers.integers(-3, 4, [values.get(size, size) for size in shape]).astype(dtype)
            if self.seed % 3 and order in ("reversed", "strided"):
                x = x[::-1] if order == "reversed" else np.repeat(x, 2, -1)[..., ::2]
            found.append(np.asfortranarray(x) if self.seed % 3 and order == "F" else x)
        return found

    def _calls(self):
        """Sizes at which no array is too large, and no loop in Python too long."""
        base = np.array(_SAMPLES[1])
        # Each array's size is about a product of powers of the three sizes.
        scopes = [self._run(tuple(base * (1 + doubled))) for doubled in (0, *np.eye(3, dtype=int))]
        first, *others = (np.log2([np.size(x.get(name, 0)) + 1 for name in self.names]) for x in scopes)
        powers = np.maximum(np.array(others) - first, 0)
        most = 12 if "for " in self.source else 15 if re.search("@|dot|None", self.source) else 19
        while True:
            sizes = [self.random.choice(_SIZES) for _ in _NAMES]
            if self.random.random() < 0.6:
                sizes[self.random.randrange(3)] = self.random.choice(_LONG)
            if max(sizes) < 10 or max(first + np.log2(np.maximum(sizes, 2) / base) @ powers) <= most:
                yield tuple(sizes)

    def _run(self, sizes):
        scope = {"np": np, **dict(zip(self.names, self.arguments(sizes), strict=False))}
        with (
            np.errstate(all="ignore"),
            warnings.catch_warnings(),
            contextlib.suppress(ValueError, IndexError),
        ):
            warnings.simplefilter("ignore")
            exec("\n".join(self.lines), scope)
        return scope

    def _replay(self):
        self.scopes = list(map(self._run, _SAMPLES))

    def _try(self, move):
        name = f"v{len(self.lines)}"
        x, y = (self.random.choice(self.names[-self.pick(1, 2, 9) :]) for _ in range(2))
        ndim = np.ndim(self.scopes[0][x])
        axis, other = (self.random.randrange(max(ndim, 1)) for _ in range(2))
        cuts = (":", "1:", ":-1", "1:-1", "::2", "::-1", "1::3", ":4", "-3:", f":len({y}) // 2", f"len({y}):")
        fields = {"x": x, "y": y, "v": name, "axis": axis, "other": other, "n": f"{x}.shape[{axis}]"}
        fields |= {
            "cut": ", ".join(self.pick(*cuts, ":", ":", 0, -1, None).__str__() for _ in range(ndim)) or "..."
        }
        fields |= {
            "along": ":, " * axis,
            "op": self.pick(*"+-*"),
            "mode": repr(self.pick("constant", "edge", "wrap")),
        }
        line = move.format(**fields)
        line = line if "{v}" in move else f"{name} = {line}"
        try:
            with np.errstate(all="ignore"), warnings.catch_warnings():
                warnings.simplefilter("ignore")
                for scope in self.scopes:
                    exec(line, scope)
                    values = [np.asarray(scope[each]) for each in (*self.names, name)]
                    is_exact = all(
                        (abs(v) < 3000).all() and (v * 4 % 1 == 0).all() for v in values if v.dtype != bool
                    )
                    if not (
                        is_exact
                        and isinstance(scope[name], np.ndarray | np.generic)
                        and values[-1].size < 3e4
                    ):
                        raise ValueError
        except (ValueError, IndexError, TypeError, AttributeError, OverflowError):
            self._replay()
            return False
        self.lines.append(line)
        self.names.append(name)
        return True

    def function(self):
        filename, scope = f"<SizedProgram {self.seed}>", {"np": np, "__name__": "random_program"}
        linecache.cache[filename] = (len(self.source), None, self.source.splitlines(keepends=True), filename)
        exec(compile(self.source, filename, "exec"), scope)
        return scope["program"]

    def __str__(self):
        return f"# {type(self).__name__}({self.seed}): {self.types}\n# n, m, k: {self.calls}\n{self.source}"

    @contextlib.contextmanager
    def blamed(self):
        """Also lets a crash in a pass through, which the user would see only as one more compilation."""

        def cause_of(error):
            if not isinstance(error, tenfold.CompileError):
                raise error
            return str(error)

        try:
            with mock.patch.object(api, "cause_of", cause_of):
                yield
        except Exception as error:
            error.args = (f"at {self.sizes}: {error}",)
            error.add_note(str(self))
            raise


MOVES = (
    *["{x} {op} {y} + 0", "{x}[{cut}]"] * 5,
    *(
        "{x}[..., None] {op} {y} + 0",
        "{x} - {x}.max({axis}, keepdims=True) + 0",
        "np.where({x} > 0, {x}, {y})",
    ),
    *(
        "abs({x}) * 2",
        "np.maximum({x}, {y}) + 0",
        "{x}.astype(np.float32)",
        "{x} > 0",
        "{x} + {n}",
        "{x} * ({n} % 3) + 0",
    ),
    *("{x}.astype(np.int8) + 1", "({x} + 1j).imag + ({x} * 1j).imag + 0"),
    *["{x}.sum({axis}) + 0", "{x}.T", "{x} @ {y} + 0", "{x} @ {y}.mT + 0", "{x}.mT @ {y} + 0"] * 2,
    *("{x}.sum() + 0", "{x}.max({axis}) + 0", "{x}.argmax({axis})", "{x}.argmin()", "({x} > 0).any({axis})"),
    *(
        "np.rint({x}.mean({axis}) * {n}) + 0",
        "{x} - {x}.sum({axis}, keepdims=True) + 0",
        "np.maximum({x} @ {y}, 1)",
    ),
    *(
        "np.tensordot({x}, {y}, ({axis}, 0)) + 0",
        "np.outer({x}, {y}) + 0",
        "np.prod(np.sign({x}), {axis}) + 0",
    ),
    *("{x}.cumsum({axis}) + 0", "np.maximum.accumulate({x}, {axis}) + 0", "np.sort({x}, {axis}) + 0"),
    *("np.argsort({x}, {axis}, kind='stable')", "np.diff({x}, axis={axis}) + 0", "np.flip({x}, {axis})"),
    *(
        "{x}.ravel()",
        "{x}.reshape(len({x}), -1)",
        "{x}.reshape(-1, 2)",
        "{x}.reshape({x}.shape[::-1])",
        "{x}.copy()",
    ),
    *(
        "np.moveaxis({x}, {axis}, {other})",
        "np.concatenate([{x}, {y}], {axis})",
        "np.stack([{x}, {y}], {axis})",
    ),
    *("np.roll({x}, 2, {axis})", "np.pad({x}, 2, {mode})", "np.tile({x}, 2)", "np.repeat({x}, 3, {axis})"),
    *(
        "np.arange({n})",
        "np.ones(({n}, 2))",
        "np.eye({n})",
        "np.tril({x})",
        "np.diagonal({x})",
        "np.zeros_like({x})",
    ),
    *(
        "np.take({x}, np.arange({n})[::-1], {axis})",
        "{x}[abs({y}).astype(int) % len({x})]",
        "np.trace({x}) + 0",
    ),
    *("np.broadcast_to({x}, (len({y}), *{x}.shape))", "np.convolve({x}.ravel(), [1, 2, 1], 'same') + 0"),
    *(
        "{x}[{x} > 0].sum() + 0",
        "{x}[{x} > 0]",
        "np.lib.stride_tricks.sliding_window_view({x}, 3, {axis}).sum(-1) + 0",
    ),
    *("{x} + 1 if {n} > 9 else {x} - 1", "{x}[{along}{n} // 2]", "{x}[{along}: {n} - 2]"),
    *["{v} = {x}\n{v}[{cut}] += 1", "{v} = {x} + 0\n{v}[{along}1:] = {v}[{along}:-1] + 1"] * 2,
    *("{v} = {x}\n{v}[{cut}] = {y}", "{v} = {x}\n{v}[{v} > 1] = 0", "{v} = {x}\n{v} -= {y}\n{v} += 0"),
    "{v} = np.zeros({n})\nnp.add.at({v}, abs({y}).astype(int) % {n}, 1)",
    "for i in range(len({v} := {x}.copy())):\n    {v}[i] = {x}[i] * 2 - i + 0",
    "for i in range(1, len({v} := {x}.copy())):\n    {v}[i] = ({v}[i - 1] + {x}[i]) % 5",
    "for i in reversed(range(len({v} := {x}.copy()) - 1)):\n"
    "    if {x}[i].sum() > 0:\n        {v}[i] = {v}[i + 1]",
    "for _ in range(len({v} := {x}.copy()) * 0 + 6):\n    {v}[1:-1] = ({v}[2:] + {v}[:-2]) % 4",
    "for i in range(len({v} := {x}.copy())):\n    {v}[i] = {x}[: i + 1].sum(0) + 0",
    "for i in range(len({v} := np.zeros((len({x}), len({y}))))):\n    for j in range(len({y})):\n"
    "        {v}[i, j] = abs({x}[i].sum() - {y}[j].sum()) + ({v}[i - 1, j] % 3 if i else 0.0)",
    "for row in ({v} := {x}.copy()):\n    row += row.sum() % 3",
)
