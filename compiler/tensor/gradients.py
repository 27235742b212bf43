"""`backward()`, and the histories of the gradients that it gives.

Few gradients are differentiated again. So `backward` records nothing, and the sweep is repeated, with a
record, only when somebody asks for a gradient's history.

That history expires when a leaf that it reached is updated, as in a step of training. A node with an expired
input keeps no inputs, so a running average of gradients does not hold on to all the steps before it.
"""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from tenfold.dialects.ten.transforms import is_inexact
from tenfold.dialects.types import array_type
from tenfold.runtime.stacks import on_deep_stack
from tenfold.tensor.array import Tensor, fresh_copy, result_of, wrap
from tenfold.tensor.backward import Sweep
from tenfold.tensor.calls import apply, transfer
from tenfold.tensor.history import Array, Positions, TapeNode, Version, is_recording, numbers
from tenfold.tensor.programs import NodeProgram, identity


def backward(result: Tensor, seed: Any) -> None:
    if not result.requires_grad:
        reason = "nothing that it was computed from has requires_grad, or it was made under no_grad"
        reason = reason if is_inexact(result) else f"its dtype is {result.dtype}; use floats, as in 4.0"
        raise RuntimeError(f"This Tensor has no gradient: {reason}.")
    with np.errstate(all="ignore"):
        end, start = result._current(), _seed(result, seed)
        found = Sweep(end, start, records=False).run()
        derivation = Derivation(end, start, list(found)) if is_recording() else None
        # Only now, so that an error on the way leaves every `grad` as it was.
        for index, (version, cotangent) in enumerate(found.items()):
            if (tensor := version.tensor) is None:
                continue
            array = fresh_copy(cotangent.array)
            if cotangent is start:
                (gradient := wrap(array, is_shared=True))._become(start)
            else:
                gradient = (
                    wrap(array) if derivation is None else result_of(_Gradient(derivation, index), array)
                )
            tensor.grad = gradient if tensor.grad is None else tensor.grad + gradient


def _seed(result: Tensor, seed: Any) -> Version:
    if seed is None:
        if result.size != 1 or result.dtype.kind == "c":
            raise RuntimeError(
                "backward() needs a seed, since this Tensor is no real scalar but "
                f"{array_type(result.shape, result.dtype)}. "
                "Reduce it first, as with sum(), or pass a cotangent of its shape."
            )
        if type(result._array) is np.ndarray:
            return Version(np.array(1, result.dtype, ndmin=result.ndim), False)
        seed = 1
    given = seed if isinstance(seed, Tensor) else Tensor(seed, requires_grad=False)
    if given.shape not in ((), result.shape):
        raise ValueError(f"The seed has shape {given.shape}, but the Tensor has shape {result.shape}.")
    if given.dtype.kind == "c" and result.dtype.kind != "c":
        raise TypeError("The seed of a real Tensor must be real.")
    given = apply(np.broadcast_to, (given, result.shape), {}).astype(result.dtype, order="C")
    version = transfer(given, result.device)._current()
    version.owner = None
    return version


class Derivation:
    """What one call of `backward` has done: it took `seed` from `result` back to `versions`."""

    __slots__ = ("__weakref__", "_cotangents", "_sweep", "has_expired", "number")

    def __init__(self, result: Version, seed: Version, versions: Sequence[Version]) -> None:
        self._sweep: tuple[Version, Version, Sequence[Version]] | None = result, seed, versions
        self._cotangents: Sequence[Version] = ()
        self.has_expired, self.number = False, next(numbers)
        reference = weakref.ref(self)
        for version in versions:
            if version.node is None:
                references = version.derivations or []
                # Pruning at each power of two keeps the cost linear.
                if len(references).bit_count() == 1:
                    references = [x for x in references if x() is not None]
                references.append(reference)
                version.derivations = references

    def expire(self) -> None:
        self.has_expired, self._sweep, self._cotangents = True, None, ()

    def require_unexpired(self) -> None:
        if self.has_expired:
            raise RuntimeError(
                "This Tensor was computed from a gradient whose history has expired, because a Tensor that "
                "the gradient depends on has been updated since. Call backward() before the update, or use "
                "`grad.detach()` to treat the gradient as a constant."
            )

    def cotangent(self, index: int) -> Sequence[Version]:
        """That of `versions[index]`, with its history; or none, once that has expired."""
        if (sweep := self._sweep) is not None:
            self._record(*sweep)
        return self._cotangents[index : index + 1]

    @on_deep_stack
    def _record(self, result: Version, seed: Version, versions: Sequence[Version]) -> None:
        with np.errstate(all="ignore"):
            found = (sweep := Sweep(result, seed, records=True)).run()
        # They take the place in time that they would have had, before all that uses the gradients.
        for number, node in enumerate(sweep.recorded, self.number + 1):
            node.number = number
        self._cotangents, self._sweep = [found[x] for x in versions], None


class _Gradient(TapeNode):
    """Hands on one cotangent of a derivation. It is its own recipe."""

    __slots__ = ("_index",)
    derivation: Derivation

    def __init__(self, derivation: Derivation, index: int) -> None:
        self.op, self.number = "grad", next(numbers)
        self.derivation, self._index = derivation, index

    @property
    def inputs(self) -> Sequence[Version]:  # type: ignore[override]
        return self.derivation.cotangent(self._index)

    saved = inputs

    @property
    def recipe(self) -> _Gradient:  # type: ignore[override]
        return self

    def program(
        self, node: TapeNode, active: Positions, results: dict[int, Version]
    ) -> tuple[NodeProgram, Sequence[Array]]:
        return identity(array_type(results[0].array.shape, results[0].array.dtype)), ()
