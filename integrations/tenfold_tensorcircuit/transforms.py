"""TensorCircuit's signatures for `jit`, derivatives, batching and control flow."""

from collections.abc import Sequence
from functools import partial, wraps
from typing import Any

import numpy as np
from tensorcircuit.backends.numpy_backend import NumpyBackend

import tenfold
from tenfold import tree
from tenfold.extend import Unguarded, for_each_example, is_tracing
from tenfold_tensorcircuit import staging, streams
from tenfold_tensorcircuit.staging import Argnums, Function, of_only, positions, staged


def _on_arguments(f: Function, argnums: Argnums, rule: Function) -> Function:
    """A function like `f` that gives `rule(f of the arguments at argnums, *those arguments)`."""

    @wraps(f, updated=())
    def transformed(*args: Any, **keywords: Any) -> Any:
        chosen = positions(argnums, len(args))
        return staged(partial(rule, of_only(f, chosen, args, keywords)), *(args[n] for n in chosen))

    return transformed


def _numbered(f: Function, xs: Any) -> tuple[Unguarded, Any]:
    """For `vmap` and `scan`: `xs` gains the number of each row, which gives `f` random numbers of its own."""
    leading = [np.shape(x)[0] for x in tree.leaves(xs) if np.shape(x)]
    if not leading:
        raise ValueError("There is no array with a first axis to map or to scan.")
    branch = streams.current().branches()

    def step(*args: Any) -> Any:
        *others, (number, row) = args
        with streams.using(branch(number)), for_each_example():
            return f(*others, row)

    return Unguarded(step), (tenfold.numpy.arange(leading[0]), xs)


def _as_tuple(inputs: Any) -> tuple[Any, ...]:
    return tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,)


class Transforms(NumpyBackend):
    def jit(
        self, f: Function, static_argnums: Argnums | None = None, jit_compile: Any = None, **kws: Any
    ) -> Function:
        """The further arguments are hints for other back ends."""
        # TensorNetwork wraps single factorisations anew for each state, and LAPACK gains nothing from that.
        if str(getattr(f, "__module__", "")).startswith("tensornetwork."):
            return f
        return staging.jit(f, () if static_argnums is None else static_argnums)

    # Derivatives

    def value_and_grad(self, f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
        def rule(function: Function, *args: Any) -> Any:
            by = tuple(range(len(args))) if isinstance(argnums, Sequence) else 0
            return tenfold.value_and_grad(Unguarded(function), by, has_aux)(*args)

        return _on_arguments(f, argnums, rule)

    def grad(self, f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
        both = self.value_and_grad(f, argnums, has_aux)

        @wraps(f, updated=())
        def gradient(*args: Any, **keywords: Any) -> Any:
            value, slopes = both(*args, **keywords)
            return (slopes, value[1]) if has_aux else slopes

        return gradient

    def jvp(self, f: Function, inputs: Any, v: Any) -> tuple[Any, Any]:
        return staged(partial(tenfold.jvp, Unguarded(f)), _as_tuple(inputs), _as_tuple(v))

    def vjp(self, f: Function, inputs: Any, v: Any) -> tuple[Any, Any]:
        def rule(primals: Any, v: Any) -> Any:
            value, pullback = tenfold.vjp(Unguarded(f), *primals)
            # TensorCircuit takes lists and tuples for one another.
            slopes = pullback(tree.unflatten(tree.flatten(value)[1], tree.leaves(v)))
            return value, slopes if isinstance(inputs, tuple | list) else slopes[0]

        return staged(rule, _as_tuple(inputs), v)

    def jacfwd(self, f: Function, argnums: Argnums = 0) -> Function:
        return _jacobian(super().jacfwd, f, argnums)

    def jacrev(self, f: Function, argnums: Argnums = 0) -> Function:
        return _jacobian(super().jacrev, f, argnums)

    jacbwd = jacrev

    # Batching

    def vmap(self, f: Function, vectorized_argnums: Argnums = 0) -> Function:
        def rule(function: Function, *batches: Any) -> Any:
            step, rows = _numbered(lambda row: function(*row), batches)
            return tenfold.vmap(step)(rows)

        return _on_arguments(f, vectorized_argnums, rule)

    def vectorized_value_and_grad(
        self, f: Function, argnums: Argnums = 0, vectorized_argnums: Argnums = 0, has_aux: bool = False
    ) -> Function:
        """The gradient of the batch's sum, so that a shared argument never has one for each example."""
        batched = self.vmap(f, vectorized_argnums)

        def total(*args: Any, **keywords: Any) -> Any:
            results = batched(*args, **keywords)
            values = results[0] if has_aux else results
            if getattr(values, "ndim", None) != 1:
                raise TypeError("vvag needs a function that returns a scalar.")
            return values.sum(), results

        gradient = self.grad(total, argnums, has_aux=True)
        return wraps(f, updated=())(lambda *args, **keywords: gradient(*args, **keywords)[::-1])

    vvag = vectorized_value_and_grad

    # Control flow. Outside a trace it is Python's.

    def cond(self, pred: Any, true_fun: Function, false_fun: Function) -> Any:
        if not is_tracing():
            return super().cond(pred, true_fun, false_fun)
        return tenfold.cond(pred, Unguarded(true_fun), Unguarded(false_fun))

    def switch(self, index: Any, branches: Sequence[Function]) -> Any:
        if not is_tracing():
            return branches[min(max(index, 0), len(branches) - 1)]()
        return tenfold.switch(index, [*map(Unguarded, branches)])

    def scan(self, f: Function, xs: Any, init: Any) -> Any:
        if not is_tracing():
            return super().scan(f, xs, init)
        return self.jaxy_scan(lambda carry, x: (f(carry, x), None), init, xs)[0]

    def jaxy_scan(self, f: Function, init: Any, xs: Any) -> Any:
        def rule(init: Any, xs: Any) -> Any:
            step, rows = _numbered(f, xs)
            return tenfold.scan(step, init, rows)

        return staged(rule, init, xs)


def _jacobian(inherited: Function, f: Function, argnums: Argnums) -> Function:
    """TensorCircuit's own, made of `vmap` and `jvp` or `vjp`, but in one program."""

    def rule(function: Function, *args: Any) -> Any:
        return inherited(function, tuple(range(len(args))))(*args)

    return _on_arguments(f, argnums, rule)
