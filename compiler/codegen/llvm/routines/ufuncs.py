"""Calls the strided loop of a ufunc or a gufunc by its address."""

from collections.abc import Sequence

from llvmlite import ir

from tenfold.codegen.llvm.routines.batches import Batches, Operand, Part, ProblemGroup
from tenfold.dialects.ten.routines.ufuncs import UfuncLoop
from tenfold.runtime.foreign import loop_address
from tenfold.runtime.scaffold import I32, I64, PTR, advance, call_pointer, global_bytes, stack_array

_ELEMENTS_OF_A_CALL, _WORK_OF_AN_ELEMENT = 128, 100


def emit(batches: Batches, routine: str, loop: UfuncLoop, *arrays: Operand) -> bool:
    """The elements are a batch, and each call takes a group of them."""
    if loop_address(routine, loop.ufunc, loop.takes + loop.gives) is None:
        return False
    shape = arrays[-1].shape or (1,)
    vectors = [x._replace(shape=shape, strides=x.strides or (0,)) for x in arrays]

    def run(group: ProblemGroup, *parts: Part) -> None:
        steps = [group.writer.sizes(x.strides[0] * x.dtype.itemsize) for x in vectors]
        call_loop(group.writer.code, routine, [x.array.pointer for x in parts], [group.count.value], steps)

    batches.run(run, vectors, 1, lanes=_ELEMENTS_OF_A_CALL, work=_ELEMENTS_OF_A_CALL * _WORK_OF_AN_ELEMENT)
    return True


def call_loop(code: ir.IRBuilder, symbol: str, *lists: Sequence[ir.Value]) -> None:
    """Takes the data pointers, the sizes and the steps. The symbol is that of `foreign.loop_address`."""
    arrays = [stack_array(code, 8 * len(words), align=8) for words in lists]
    for array, words in zip(arrays, lists, strict=True):
        for number, word in enumerate(words):
            code.store(word, advance(code, array, number, I64))
    info = global_bytes(code.module, symbol)
    loop, context, auxiliary = (code.load(advance(code, info, n, PTR), typ=PTR) for n in range(3))
    call_pointer(code, loop, I32, [context, *arrays, auxiliary])
