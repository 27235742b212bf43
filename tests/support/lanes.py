"""Run a function of Values over arrays, through a JIT-compiled loop of LaneBuilder code."""

import ctypes

import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir

from tenfold.codegen.llvm.lanes import LaneBuilder, memory_type
from tenfold.dialects.dtypes import real_dtype
from tenfold.runtime import loader
from tenfold.runtime.scaffold import I64, PTR, VOID, advance, counted
from tenfold.runtime.target import Target, host

TARGETS = {"host": host()} | {name: host().limited_to(name) for name in host().instruction_sets}
"""The targets whose code this machine can run."""

MOST_PLANES = 16
AARCH64 = Target("aarch64-unknown-linux-gnu", "generic", frozenset({"neon"}))


def build(function, dtypes, target, lanes):
    """A module with `loop(count, planes)`, and its results' dtypes. Each part has an array to itself."""
    module = ir.Module()
    module.triple = target.triple
    loop = ir.Function(module, ir.FunctionType(VOID, [I64, PTR]), "loop")
    code = ir.IRBuilder(loop.append_basic_block())
    builder = LaneBuilder(code, target, lanes)
    planes = iter([code.load(advance(code, loop.args[1], at, PTR), typ=PTR) for at in range(MOST_PLANES)])
    with counted(code, 0, loop.args[0], lanes) as step:

        def load(dtype):
            element = memory_type(dtype)
            address = advance(code, next(planes), step.index, element)
            return code.load(address, typ=ir.VectorType(element, lanes), align=1)

        operands = [builder.decode([load(d) for _ in range(1 + (d.kind == "c"))], d) for d in dtypes]
        results = function(*operands)
        results = results if isinstance(results, tuple) else (results,)
        for part in [part for result in results for part in builder.encode(result)]:
            code.store(part, advance(code, next(planes), step.index, part.type.element), align=1)
    code.ret_void()
    return module, [result.dtype for result in results]


def assembly(function, dtypes, target, lanes):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return loader.assembly(build(function, dtypes, target, lanes)[0], target)


class Loop:
    def __init__(self, function, dtypes, target=None, lanes=16):
        target, self.lanes = target or host(), lanes
        module, self.result_dtypes = build(function, [np.dtype(d) for d in dtypes], target, lanes)
        self.code = loader.link(loader.object_code(module, target), ["loop"])
        self.entry = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_void_p)(self.code["loop"])

    def __call__(self, *arrays):
        size = len(arrays[0])
        padded = -(-size // self.lanes) * self.lanes
        parts = [part for x in arrays for part in ((x.real, x.imag) if x.dtype.kind == "c" else (x,))]
        inputs = [np.resize(part, padded) for part in parts]
        outputs = [np.empty((1 + (d.kind == "c"), padded), real_dtype(d)) for d in self.result_dtypes]
        planes = [*inputs, *(plane for output in outputs for plane in output)]
        self.entry(padded, (ctypes.c_void_p * MOST_PLANES)(*(plane.ctypes.data for plane in planes)))
        results = [
            output.T.copy().view(dtype)[:size, 0]
            for output, dtype in zip(outputs, self.result_dtypes, strict=True)
        ]
        return results[0] if len(results) == 1 else results


def run(function, *arrays, target=None, lanes=16):
    return Loop(function, [x.dtype for x in arrays], target, lanes)(*arrays)
