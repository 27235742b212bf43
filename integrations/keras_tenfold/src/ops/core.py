"""Conversions, indexed updates, control flow and derivatives.

Control flow is Python's outside a compiled step, and Tenfold's inside one. Tenfold's transforms are given
flat lists, because Keras has its own kinds of tree.
"""

import builtins
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from keras.src import tree

import tenfold
import tenfold.numpy as tnp
from keras_tenfold.src.ops.adapting import Op
from keras_tenfold.src.staging import staged
from keras_tenfold.src.tensors import (
    common_dtype,
    convert_to_numpy,
    convert_to_tensor,
    convert_tree,
    is_tensor,
)
from tenfold import prims
from tenfold.extend import for_each_example, is_tracing, traced_sizes

__all__ = [
    "associative_scan",
    "cast",
    "cond",
    "convert_to_numpy",
    "convert_to_tensor",
    "custom_gradient",
    "fori_loop",
    "grad",
    "is_tensor",
    "map",
    "remat",
    "scan",
    "scatter",
    "scatter_update",
    "shape",
    "slice",
    "slice_update",
    "stop_gradient",
    "switch",
    "unstack",
    "vectorized_map",
    "while_loop",
]

_COMBINERS = {"add": np.add, "max": np.maximum, "min": np.minimum, "mul": np.multiply}


def cast(x: Any, dtype: Any) -> Any:
    return convert_to_tensor(x, dtype)


def shape(x: Any) -> tuple[int, ...]:
    return traced_sizes(tuple((x if hasattr(x, "shape") else convert_to_tensor(x)).shape))


def unstack(x: Any, num: int | None = None, axis: int = 0) -> list[Any]:
    return list(tnp.unstack(convert_to_tensor(x), axis=axis))


# Indexed reads and updates


def scatter(indices: Any, values: Any, shape: Any) -> Any:
    values = convert_to_tensor(values)
    return scatter_update(tnp.zeros(tuple(shape), values.dtype), indices, values, "add")


def scatter_update(inputs: Any, indices: Any, updates: Any, reduction: str | None = None) -> Any:
    if reduction is not None and reduction not in _COMBINERS:
        raise ValueError(f"`reduction` must be None or one of {list(_COMBINERS)}, not {reduction!r}.")
    result = convert_to_tensor(inputs).copy()
    where, updates = tuple(unstack(indices, axis=-1)), convert_to_tensor(updates, result.dtype)
    if reduction is None:
        result[where] = updates
    else:
        _COMBINERS[reduction].at(result, where, updates)
    return result


def slice(inputs: Any, start_indices: Any, shape: Any) -> Any:
    inputs = convert_to_tensor(inputs)
    axes = zip(inputs.shape, start_indices, shape, strict=True)
    sizes = [int(whole - start if size == -1 else size) for whole, start, size in axes]
    return prims.dynamic_slice(inputs, unstack(start_indices), sizes)


def slice_update(inputs: Any, start_indices: Any, updates: Any) -> Any:
    inputs = convert_to_tensor(inputs)
    return prims.dynamic_update_slice(inputs, cast(updates, inputs.dtype), unstack(start_indices))


# Control flow


class Flat:
    """The tensors of a tree as a list, and the way back."""

    def __init__(self, structure: Any = None) -> None:
        self.take(structure)

    def take(self, structure: Any) -> list[Any]:
        self._structure = convert_tree(structure)
        self.leaves = tree.flatten(self._structure)
        return self.leaves

    def pack(self, leaves: Any) -> Any:
        return tree.pack_sequence_as(self._structure, list(leaves))

    def successor(self, structure: Any) -> list[Any]:
        """The leaves of the next carry. An operator has NumPy's rules, and may have made one 64 bits wide."""
        leaves = tree.flatten(structure)
        if len(leaves) != len(self.leaves):
            raise ValueError(f"A loop carries {len(self.leaves)} tensors, but its body gives {len(leaves)}.")
        return [
            x if old is None else cast(x, old.dtype if common_dtype(x, old) == common_dtype(old) else None)
            for x, old in zip(leaves, self.leaves, strict=True)
        ]


def cond(pred: Any, true_fn: Callable[[], Any], false_fn: Callable[[], Any]) -> Any:
    if isinstance(pred, bool) or not is_tracing():
        return true_fn() if pred is True or convert_to_tensor(pred) else false_fn()
    result = Flat()
    branches = (lambda: result.take(true_fn()), lambda: result.take(false_fn()))
    return result.pack(tenfold.cond(cast(pred, "bool").reshape(()), *branches))


def switch(index: Any, branches: Any, *operands: Any) -> Any:
    index = cast(index, "int32").reshape(())
    if not is_tracing():
        return branches[min(max(int(index), 0), len(branches) - 1)](*operands)
    result = Flat()
    return result.pack(tenfold.switch(index, [lambda f=f: result.take(f(*operands)) for f in branches]))


def while_loop(cond: Op, body: Op, loop_vars: Any, maximum_iterations: Any = None) -> Any:
    is_sequence = isinstance(loop_vars, tuple | list)
    carry = Flat(tuple(loop_vars) if is_sequence else (loop_vars,))

    def goes_on(leaves: list[Any]) -> Any:
        return cast(cond(*carry.pack(leaves)), "bool").reshape(())

    def step(leaves: list[Any]) -> list[Any]:
        return carry.successor(body(*carry.pack(leaves)))

    leaves = _copies(carry.leaves)
    if is_tracing():
        limit = None if maximum_iterations is None else convert_to_tensor(maximum_iterations)
        leaves = tenfold.while_loop(goes_on, step, leaves, maximum_iterations=limit)
    else:
        steps = 0
        while (maximum_iterations is None or steps < maximum_iterations) and goes_on(leaves):
            leaves, steps = step(leaves), steps + 1
    return carry.pack(leaves) if is_sequence else carry.pack(leaves)[0]


def fori_loop(lower: Any, upper: Any, body_fun: Op, init_val: Any) -> Any:
    carry = Flat(init_val)

    def step(index: Any, leaves: list[Any]) -> list[Any]:
        return carry.successor(body_fun(convert_to_tensor(index), carry.pack(leaves)))

    lower, upper, leaves = convert_to_tensor(lower), convert_to_tensor(upper), _copies(carry.leaves)
    if is_tracing():
        return carry.pack(tenfold.fori_loop(lower, upper, step, leaves))
    for index in range(lower, upper):
        leaves = step(index, leaves)
    return carry.pack(leaves)


def scan(
    f: Op, init: Any, xs: Any = None, length: int | None = None, reverse: bool = False, unroll: int = 1
) -> tuple[Any, Any]:
    if not callable(f):
        raise TypeError(f"`f` must be callable, not {f!r}.")
    if not isinstance(unroll, int) or (unroll < 1 and unroll is not False):
        raise ValueError(f"`unroll` must be a positive integer or a boolean, not {unroll!r}.")
    carry, inputs, outputs = Flat(init), Flat(xs), Flat()
    lengths = {x.shape[0] for x in inputs.leaves if x is not None} | (
        set() if length is None else {int(length)}
    )
    if len(lengths) != 1:
        raise ValueError(f"`xs` and `length` must give one number of steps, not {sorted(lengths)}.")

    def step(leaves: list[Any], row: list[Any]) -> tuple[list[Any], list[Any]]:
        following, y = f(carry.pack(leaves), inputs.pack(_copies(row)))
        return carry.successor(following), outputs.take(y)

    run = functools.partial(tenfold.scan, step, length=(steps := lengths.pop()), reverse=reverse)
    if is_tracing() or not steps:
        leaves, stacked = staged(run, _copies(carry.leaves), inputs.leaves)
    else:
        leaves, rows = _copies(carry.leaves), [[None]] * steps
        for index in range(steps)[:: -1 if reverse else 1]:
            leaves, row = step(leaves, [x if x is None else x[index] for x in inputs.leaves])
            rows[index] = _copies(row)
        stacked = [None if column[0] is None else tnp.stack(column) for column in zip(*rows, strict=True)]
    return carry.pack(leaves), outputs.pack(stacked)


def _copies(leaves: list[Any]) -> list[Any]:
    """Keras's tensors are values: `total += x` in a loop's body must not change what the loop was given."""
    return [x if x is None else x.copy() for x in leaves]


def map(f: Op, xs: Any) -> Any:
    return scan(lambda nothing, x: (nothing, f(x)), (), xs)[1]


def vectorized_map(function: Op, elements: Any) -> Any:
    if not is_tracing():
        return map(function, elements)
    inputs, outputs = Flat(elements), Flat()
    batched = tenfold.vmap(lambda row: outputs.take(function(inputs.pack(_copies(row)))))
    with for_each_example():
        return outputs.pack(batched(inputs.leaves))


def associative_scan(f: Op, elems: Any, reverse: bool = False, axis: int = 0) -> Any:
    """By doubling: after a round, each element has been combined with twice as many before it."""
    if not callable(f):
        raise TypeError(f"`f` must be callable, not {f!r}.")
    flat = Flat(elems)
    if len(lengths := {x.shape[axis] for x in flat.leaves}) != 1:
        raise ValueError(f"The tensors of `elems` must have one size along `axis`, not {sorted(lengths)}.")

    def part(x: Any, *bounds: int | None) -> Any:
        return x[(builtins.slice(None),) * (axis % x.ndim) + (builtins.slice(*bounds),)]

    direction = -1 if reverse else 1
    leaves = [part(x, None, None, direction) for x in flat.leaves]
    for reach in (1 << power for power in range(max(lengths.pop() - 1, 0).bit_length())):
        earlier, later = [part(x, -reach) for x in leaves], [part(x, reach, None) for x in leaves]
        pairs = zip(leaves, flat.successor(f(flat.pack(earlier), flat.pack(later))), strict=True)
        leaves = [tnp.concatenate([part(x, reach), combined], axis) for x, combined in pairs]
    return flat.pack(part(x, None, None, direction) for x in leaves)


# Derivatives


def stop_gradient(variable: Any) -> Any:
    x = convert_to_tensor(variable)
    return tenfold.stop_gradient(x) if is_tracing() else x.detach()


def grad(f: Op, argnums: int | tuple[int, ...] = 0) -> Op:
    def gradient(*args: Any, **keywords: Any) -> Any:
        positions = [argnums] if isinstance(argnums, int) else list(argnums)
        if not all(-len(args) <= position < len(args) for position in positions):
            raise ValueError(f"`argnums` is {argnums}, but there are {len(args)} positional arguments.")
        chosen = Flat([args[position] for position in positions])

        def total(leaves: list[Any], args: Any, keywords: Any) -> Any:
            args = list(args)
            for position, value in zip(positions, chosen.pack(_copies(leaves)), strict=True):
                args[position] = value
            return tnp.sum(convert_to_tensor(f(*args, **keywords)))

        found = chosen.pack(staged(tenfold.grad(total), chosen.leaves, args, keywords))
        return found[0] if isinstance(argnums, int) else tuple(found)

    return gradient


def custom_gradient(fun: Op) -> Op:
    @functools.wraps(fun)
    def with_rule(*args: Any, **keywords: Any) -> Any:
        inputs, outputs = Flat(args), Flat()
        if not is_tracing() and not any(x is not None and x.requires_grad for x in inputs.leaves):
            return fun(*inputs.pack(inputs.leaves), **keywords)[0]

        @tenfold.custom_vjp
        def value(leaves: list[Any]) -> list[Any]:
            return outputs.take(fun(*inputs.pack(leaves), **keywords)[0])

        def pull_back(leaves: list[Any], upstream: list[Any]) -> tuple[list[Any]]:
            # The rule closes over values of the forward pass, so that is traced again here.
            output, rule = fun(*inputs.pack(leaves), **keywords)
            return (inputs.successor(rule(tree.pack_sequence_as(output, upstream))),)

        value.defvjp(lambda leaves: (value(leaves), leaves), pull_back)
        return outputs.pack(staged(value, inputs.leaves))

    return with_rule


def remat(f: Op) -> Op:
    def recomputed(*args: Any, **keywords: Any) -> Any:
        if not is_tracing():
            return f(*args, **keywords)
        outputs = Flat()
        return outputs.pack(tenfold.checkpoint(lambda: outputs.take(f(*args, **keywords)))())

    return recomputed
