"""Random programs whose sizes come from their data: selections, slices, and arrays that loops resize."""

import contextlib
import re

import numpy as np

import tenfold
from support.sized_programs import MOVES, SizedProgram, check_sized_program

_LIMITS = re.compile(
    "Whether this array is a view|lie differently in memory|depending on the way through"
    "|to tell how it is tied|would need it as a number|too many cases"
)
"""The refusals that docs/run-time-sizes.md and docs/loops.md list."""
_K = "(int({y}.sum()) % 7 - 2)"

_SOURCES = (
    *["{x}[{x}.reshape(len({x}), -1).sum(1) > 0]", "{x}[{x} > 1]", f"{{x}}[{{along}}{_K}:]"] * 2,
    *(f"{{x}}[{{along}}:{_K}]", f"{{x}}[{{along}}{_K} : {_K} + 3]", f"{{x}}[{{along}}:: {_K} or 3]"),
    *(f"{{x}}[{{along}}int({{x}}.sum()) % 5 : -1 : abs({_K}) + 1]", "{x}[{y} < 2]"),
    *(
        "np.unique({x}) + 0",
        "np.flatnonzero({x})",
        "np.argwhere({x} > 1)",
        f"np.arange({_K}, 5)",
        f"np.ones((abs({_K}), 2))",
    ),
    *("np.bincount(abs({x}).ravel().astype(int))", "np.repeat({x}, abs({x}).astype(int).ravel() % 3)"),
    *(f"{{x}}[None][{_K}:]", f"np.broadcast_to({{x}}[:{_K}], (2, 1, *{{x}}.shape[1:]))"),
    *("np.setdiff1d({x}, {y}) + 0", "np.union1d({x}, {y}) + 0", "np.unique({x}, return_counts=True)[1]"),
    *("{x}[1:] + 0 if {y}.sum() > 0 else {x} * 2", "np.delete({x}, np.flatnonzero({x} < 0))"),
    "{v} = {x} + 0\nwhile {v}.size and {v}.max() > -2:\n    {v} = {v}[{v} < {v}.max()]"
    " if {v}.ndim == 1 else {v}[1:] - 1",
    "{v} = {x}\nwhile {v}.sum() > 4:\n    {v} = {v}[1:] - 1",
    "{x} if {y}.sum() > 0 else {x}[::2] + 1",
    "{v} = {x}.ravel() + 0\nfor i in range(40):\n    {v} += 1\n    {v} = {v}[({v} + i) % 13 > 0]",
    "{v} = {x}[:0] + 0\nfor i in range(len({x})):\n    if {x}[i].sum() > 0:\n"
    "        {v} = np.concatenate([{v}, {x}[i : i + 1]])",
    "{v} = np.zeros(1)\nfor item in {x}[{x} > 1][:50]:\n"
    "    {v} = np.append({v}, item + {v}[-1] % 2)\n    {v}[0] += 1",
)
_USES = (
    "{v} = {x} + 0\n{v}[{v} < 0] = {v}[{v} < 0] * 2 + 1",
    f"{{v}} = {{x}}\n{{v}}[{{along}}{_K}:] += 1",
    f"{{v}} = {{x}} + 0\n{{v}}[{{along}}:: {_K} or 2] = 1",
    "{v} = {x} + 0\nfor i in range(len({x})):\n    {v}[i:] = ({v}[i:] + {v}[: len({x}) - i]) % 3",
    "{v} = np.zeros(len({y}))\nfor i in range(len({y})):\n    {v}[i] = np.sort({x}[i : 2 * i], 0)[:2].sum()",
    *("np.searchsorted(np.sort({x}, None), {y})", "np.isin({x}, {y})", "np.median({x}, {axis}) + 0"),
    *("np.pad({x}, (0, len({y}) % 3))", "np.array_split({x}, 3)[1]", "np.roll({x}, len({y}), {axis})"),
)


class DataSizedProgram(SizedProgram):
    most_lines = 5

    def moves(self):
        return self.pick(_SOURCES, _USES, MOVES, MOVES, MOVES) if self.lines else _SOURCES


@contextlib.contextmanager
def _unless_refused():
    try:
        yield
    except tenfold.CompileError as error:
        if not _LIMITS.search(error.cause):
            raise


def check_data_sized_program(program, *, device=None):
    try:
        with _unless_refused():
            check_sized_program(program, device=device)
    except AssertionError as error:
        # Where NumPy's reshape is a view for some sizes only, ours is a copy.
        if not ("should share memory" in str(error) and re.search("reshape|ravel", program.source)):
            raise


def _loss_of(program):
    function = program.function()

    def loss(arguments):
        results = function(*(x.copy() for x in arguments))
        return sum(np.sin(np.ravel(x) + np.arange(np.size(x))).sum() for x in results)

    return loss


def _sound_calls(program, loss):
    for sizes in program.calls[:3]:
        program.sizes = sizes
        arguments = [np.array(x, float) for x in program.arguments(program.sizes)]
        with contextlib.suppress(ValueError, IndexError, ZeroDivisionError), np.errstate(all="ignore"):
            if np.isfinite(loss(arguments)) and np.isfinite(loss([-x for x in arguments])):
                yield arguments


def check_data_sized_gradient(program, *, device=None):
    """Reverse mode against forward mode, which needs no history. The data is too full of ties for more."""
    loss = _loss_of(program)

    @tenfold.compile(device=device, dynamic=False)
    def both(arguments, way):
        return tenfold.grad(loss)(arguments), tenfold.jvp(loss, (arguments,), (way,))

    with _unless_refused(), program.blamed():
        for arguments in list(_sound_calls(program, loss))[:2]:
            way = [np.random.default_rng(0).normal(size=x.shape) for x in arguments]
            gradient, (value, slope) = both(arguments, way)
            found = value, sum(map(np.vdot, gradient, way))
            np.testing.assert_allclose(found, (loss(arguments), slope), rtol=1e-4, atol=1e-4)


def check_data_sized_batch(program, *, device=None):
    loss = _loss_of(program)
    batched = tenfold.compile(tenfold.vmap(loss), device=device, dynamic=False)
    with _unless_refused(), program.blamed():
        for arguments in list(_sound_calls(program, loss))[:2]:
            expected = loss(arguments), loss([-x for x in arguments])
            found = batched([np.stack([x, -x]) for x in arguments])
            np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4)
