import ctypes
import gc
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from llvmlite import ir

from tenfold.runtime import loader
from tenfold.runtime.program import ENTRY_SYMBOL, LIBRARY_SYMBOL, ArrayLayout, Failure, LibraryCall, Program
from tenfold.runtime.scaffold import I32, I64, PTR, advance, call, counted, export, i32, i64
from tenfold.runtime.target import host

VECTOR = ArrayLayout((5,), np.dtype(np.int64), (1,))


def entry():
    return export(ir.Module(), ENTRY_SYMBOL, I32, [PTR, PTR, PTR])


def load(builder, arguments=(), results=(), constants=(), scratch_bytes=0, failures=(), library_calls=()):
    code = loader.object_files(builder.module, host())
    return loader.load(
        Program(code, arguments, results, constants, scratch_bytes, failures, library_calls, 1)
    )


def adder():
    """`result = argument + constant`, by way of the scratch memory."""
    builder = entry()
    slots, scratch, _ = builder.function.args
    argument, result, constant = (builder.load(advance(builder, slots, n, PTR), typ=PTR) for n in range(3))
    with counted(builder, 0, 5) as loop:
        x, y = (builder.load(advance(builder, p, loop.index, I64), typ=I64) for p in (argument, constant))
        builder.store(builder.add(x, y), advance(builder, scratch, loop.index, I64))
    call(builder, "memcpy", PTR, [result, scratch, i64(40)])
    builder.ret(i32(0))
    return builder


def load_adder(addend):
    return load(adder(), (VECTOR,), (VECTOR,), (np.full(5, addend),), 40)


def load_library_call(run, operand=VECTOR, result=VECTOR, builder=None):
    builder = builder or entry()
    builder.ret(call(builder, LIBRARY_SYMBOL, I32, [i64(0), builder.function.args[0]]))
    return load(builder, (operand,), (result,), library_calls=(LibraryCall(run, (operand,), (result,)),))


def is_executable(address):
    with open("/proc/self/maps") as maps:
        for span, permissions, *_ in map(str.split, maps):
            start, stop = (int(bound, 16) for bound in span.split("-"))
            if start <= address < stop:
                return "x" in permissions
    return False


def test_slots_hold_arguments_then_results_then_constants():
    (result,) = load_adder(10).run([np.arange(5)])
    assert result.tolist() == [10, 11, 12, 13, 14]


@pytest.mark.parametrize("arguments", [[], [np.arange(6)], [np.arange(5.0)], [np.arange(10)[::2]]])
def test_arguments_of_another_layout_are_refused(arguments):
    with pytest.raises(TypeError, match=r"[Aa]rgument"):
        load_adder(1).run(arguments)


def test_a_bad_thread_count_is_reported_for_any_program(monkeypatch):
    monkeypatch.setenv("TENFOLD_NUM_THREADS", "many")
    with pytest.raises(ValueError, match="TENFOLD_NUM_THREADS"):
        load_adder(1)


def test_ir_and_assembly_as_text():
    module = adder().module
    assert f"define i32 @{ENTRY_SYMBOL}" in loader.optimized_ir(module, host())
    assert f"{ENTRY_SYMBOL}:" in loader.assembly(module, host())


def test_a_failure_has_its_details_and_the_users_line(tmp_path):
    source = tmp_path / "model.py"
    source.write_text("def f(x, i):\n    return x[i]\n")
    builder = entry()
    for n, detail in enumerate((-7, 5)):
        builder.store(i64(detail), advance(builder, builder.function.args[2], n, I64))
    builder.ret(i32(2))
    failures = (
        Failure(ValueError, "not this one", None, None),
        Failure(IndexError, "index {} is {outside} size {}", str(source), 2),
    )
    with pytest.raises(IndexError) as caught:
        load(builder, failures=failures).run([])
    assert str(caught.value) == "index -7 is {outside} size 5"
    assert caught.value.__notes__ == [f'  File "{source}", line 2\n    return x[i]']


@pytest.mark.parametrize("dtype", [np.bool_, np.float32, ml_dtypes.bfloat16, np.complex128])
@pytest.mark.parametrize("index", [np.s_[::-1, ::2], np.s_[:0, :], np.s_[1, 2, ...]])
def test_a_library_call_sees_views_and_fills_results(dtype, index):
    x = (np.arange(24) % 5).astype(dtype).reshape(4, 6)[index]
    layouts = [
        ArrayLayout(x.shape, x.dtype, tuple(stride // x.itemsize for stride in array.strides))
        for array in (x, x.copy("F"))
    ]
    (result,) = load_library_call(lambda x: (x * x,), *layouts).run([x])
    assert result.dtype == x.dtype
    assert np.array_equal(result, x * x)


def test_a_library_call_cannot_write_its_operands():
    with pytest.raises(ValueError, match="read-only"):
        load_library_call(lambda x: (x.sort(),)).run([np.arange(5)])


def test_each_thread_gets_its_own_library_error():
    together = threading.Barrier(3)

    def fail(x):
        together.wait()
        raise np.linalg.LinAlgError(int(x[0]))

    def attempt(number):
        with pytest.raises(np.linalg.LinAlgError) as caught:
            loaded.run([np.full(5, number)])
        return caught.value.args[0]

    loaded = load_library_call(fail)
    with ThreadPoolExecutor(3) as executor:
        assert list(executor.map(attempt, range(3))) == [0, 1, 2]


def test_a_signal_during_a_kernel_is_not_lost_in_the_next_library_call():
    def interrupt(*_):
        raise TimeoutError

    builder = entry()
    call(builder, "raise", I32, [i32(int(signal.SIGUSR1))])
    loaded = load_library_call(lambda x: (x,), builder=builder)
    previous = signal.signal(signal.SIGUSR1, interrupt)
    try:
        with pytest.raises(TimeoutError):
            loaded.run([np.arange(5)])
    finally:
        signal.signal(signal.SIGUSR1, previous)


def test_link_binds_imports_and_names_a_missing_one():
    builder = export(ir.Module(), "twice", I64, [I64])
    builder.ret(call(builder, "step", I64, [call(builder, "step", I64, builder.function.args)]))
    signature = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)
    step = signature(lambda x: 3 * x)
    code = loader.link(builder.module, ["twice"], {"step": ctypes.cast(step, ctypes.c_void_p).value})
    assert signature(code["twice"])(2) == 18

    builder = export(ir.Module(), "broken", I64, [])
    builder.ret(call(builder, "tenfold_no_such_symbol", I64, []))
    with pytest.raises(RuntimeError, match="broken"):
        loader.link(builder.module, ["broken"])


@pytest.mark.skipif(not os.path.exists("/proc/self/maps"), reason="reads Linux's memory map")
def test_code_is_freed_with_its_program():
    loaded = load_adder(1)
    address = loaded.address
    assert is_executable(address)
    del loaded
    gc.collect()
    assert not is_executable(address)


def test_threads_compile_load_and_free_at_once():
    with ThreadPoolExecutor(4) as executor:
        sums = executor.map(lambda n: load_adder(n).run([np.arange(5)])[0][1], range(24))
    assert list(sums) == list(range(1, 25))


def test_the_runtime_imports_nothing_of_the_compiler():
    script = "import sys, tenfold.runtime.loader; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    # `loading` is the means by which the package puts its imports off.
    assert {name.split(".")[1] for name in modules if name.startswith("tenfold.")} == {"loading", "runtime"}
