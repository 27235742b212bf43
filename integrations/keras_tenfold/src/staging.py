"""Runs Keras's Python on tracers: to compile it, or only to learn the shapes that it gives."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from keras.src import tree
from keras.src.backend.common import KerasTensor, StatelessScope, SymbolicScope

import tenfold
from keras_tenfold.src.tensors import (
    Variable,
    common_dtype,
    convert_to_tensor,
    convert_tree,
    is_tensor,
    reclaim_variables,
    transaction,
)
from tenfold.extend import Framework, Observed, Unguarded, always_compiled, is_tracing, traced_sizes, untraced

_UNKNOWN_SIZES = 97, 101
"""Each stands once for the sizes that are None. A size of a result that follows them is None too."""

_KERAS = Framework(
    packages=frozenset(("keras", "keras_tenfold", "optree", "tree", "absl", "namex", "rich")),
    bookkeeping=frozenset((
        # A step fetches a variable's array by itself.
        "_array",
        # What calling and saving leave behind
        "_called", "_losses", "_loss_ids", "_losses_override", "_inbound_nodes", "_outbound_nodes",
        "_keras_history", "_tracker", "tracker",
        # The state of `fit`, `evaluate` and `predict`
        "history", "stop_training", "stop_evaluating", "stop_predicting",
        "train_function", "test_function", "predict_function",
    )),
    takes_symbolic_sizes=True,
)  # fmt: skip


class CompiledStep:
    """A function of a batch, as one compiled program. It takes and gives NumPy arrays."""

    def __init__(self, step: Callable[[Any], Any]) -> None:
        def on_tracers(batch: Any) -> Any:
            # A layer's `x *= 2` must not reach the caller's data.
            copies = tree.map_structure(lambda x: None if x is None else _as_input(x), batch)
            with transaction():
                return convert_tree(step(copies))

        _keep_sizes_in_input_specs()
        self._observed = Observed(on_tracers, _KERAS, tenfold.compile(device="cpu"))
        self.compiled = self._observed.compiled

    def __call__(self, batch: Any) -> Any:
        reclaim_variables()
        return self._observed(batch)


@cache
def _keep_sizes_in_input_specs() -> None:
    """Each layer checks its input's shape, after `int` of each size. Keras exempts only JAX's and torch's."""
    from keras.src.layers import input_spec

    standardize = input_spec.standardize_shape

    def keeping_sizes(shape: Any) -> Any:
        return shape if traced_sizes(shape) is not shape else standardize(shape)

    input_spec.standardize_shape = keeping_sizes


def _as_input(x: Any) -> Any:
    return convert_to_tensor(x, common_dtype(x)).copy()


def staged(function: Callable[..., Any], *args: Any) -> Any:
    """Call a function that needs tracers. Outside a trace it is compiled, for this one call."""
    if is_tracing():
        return function(*args)
    on_arrays, arrays = _of_leaves(function, args, lambda x: is_tensor(x) or isinstance(x, np.ndarray))
    reclaim_variables()
    return convert_tree(always_compiled(Unguarded(on_arrays))(*arrays))


def _of_leaves(
    function: Callable[..., Any], args: Any, is_wanted: Callable[[Any], bool]
) -> tuple[Callable[..., Any], list[Any]]:
    """`function` as a function of only some leaves of `args`, and those leaves."""
    leaves = tree.flatten(args)

    def on_leaves(*wanted: Any) -> Any:
        rest = iter(wanted)
        with _KERAS.reading_sizes():
            return function(*tree.pack_sequence_as(args, [next(rest) if is_wanted(x) else x for x in leaves]))

    return on_leaves, list(filter(is_wanted, leaves))


def compute_output_spec(fn: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    def describe(x: Any) -> Any:
        is_array = is_tensor(x) or isinstance(x, Variable)
        return KerasTensor(tuple(map(int, x.shape)), x.dtype) if is_array else x

    def note_outputs(args: Any, kwargs: Any) -> None:
        outputs[size] = tree.map_structure(describe, fn(*args, **kwargs))

    def merge(first: Any, *others: Any) -> Any:
        if not isinstance(first, KerasTensor):
            return first
        axes = zip(first.shape, *(x.shape for x in others), strict=True)
        return KerasTensor([sizes[0] if len(set(sizes)) == 1 else None for sizes in axes], first.dtype)

    outputs: dict[int, Any] = {}
    # A tracer of the step around this call means nothing in the new trace, so it counts by its shape.
    described = tree.map_structure(
        lambda x: describe(x) if is_tracing() and is_tensor(x) else x, (args, kwargs)
    )
    on_inputs, inputs = _of_leaves(note_outputs, described, lambda x: isinstance(x, KerasTensor))
    with untraced(), StatelessScope(), SymbolicScope():
        for size in _UNKNOWN_SIZES[: 1 + any(None in x.shape for x in inputs)]:
            specs = [tenfold.Spec([size if n is None else n for n in x.shape], x.dtype) for x in inputs]
            tenfold.compile(Unguarded(on_inputs)).lower(*specs)
    return tree.map_structure(merge, *outputs.values())
