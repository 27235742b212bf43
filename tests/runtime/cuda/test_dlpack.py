"""Other libraries' arrays pass in and out without a copy, and in order."""

import gc

import ml_dtypes
import numpy as np
import pytest

import tenfold
from support.dlpack_peers import CODES, OldProducer, Producer, consume
from tenfold.dialects.dtypes import DTYPES

X = np.arange(12, dtype=np.float32).reshape(3, 4)


def doubled(x):
    return x * 2


def add_into(x, y):
    x += y
    return x


@pytest.mark.parametrize("dtype", DTYPES.values(), ids=DTYPES)
def test_every_dtype_goes_in_and_out_without_a_copy(stub, dtype):
    values = X.astype(dtype).T
    producer = Producer(stub, values, offset=32)
    array = tenfold.to_device(producer, "cuda")
    seen = consume(array)
    assert not any(name.startswith(("cuMemcpy", "cuMemAlloc")) for name in stub.take_calls())
    assert (seen.address, seen.device) == (producer.address + 32, (2, 0))
    assert (seen.shape, seen.strides) == ((4, 3), (1, 4))
    assert seen.element == (4 if dtype == ml_dtypes.bfloat16 else CODES[dtype.kind], 8 * dtype.itemsize, 1)
    assert array.dtype == dtype
    np.testing.assert_array_equal(np.asarray(array), values)
    del array
    assert producer.lent == 1
    seen.release()
    assert producer.lent == 0


@pytest.mark.parametrize("kind", [Producer, OldProducer])
def test_a_call_follows_the_producers_stream_and_ends_before_it_returns(stub, kind):
    compiled = tenfold.compile(add_into)
    for offset in (0, 4, 16):
        x, y = kind(stub, X, offset=offset), kind(stub, X)
        assert compiled(x, y) is x
        np.testing.assert_array_equal(x.values, 2 * X)
        gc.collect()
        assert (set(x.streams), x.lent, y.lent) == ({1}, 0, 0)
    assert compiled.cache_info().misses == 1
    assert not {"cuMemcpyHtoD", "cuMemcpyDtoH"} & set(stub.take_calls())


def test_one_array_passed_twice_is_one_array(stub):
    def shift(x, y):
        x[1:] += 1
        return y * 1

    compiled, x, y = tenfold.compile(shift), Producer(stub, X), Producer(stub, X)
    bump = np.array([[0], [1], [1]], np.float32)
    np.testing.assert_array_equal(compiled(x, y), X)
    np.testing.assert_array_equal(compiled(y, y), X + bump)
    np.testing.assert_array_equal(compiled(y, tenfold.to_device(y, "cuda")), X + 2 * bump)


def test_a_view_of_an_argument_keeps_the_producers_memory(stub):
    producer = Producer(stub, X)
    row = tenfold.compile(lambda x: x[2, ::-1])(producer)
    gc.collect()
    assert producer.lent == 1
    producer.values[2] = [1, 2, 3, 4]
    np.testing.assert_array_equal(row, [4, 3, 2, 1])


def test_read_only_memory_stays_so(stub):
    producer = Producer(stub, X, writeable=False)
    with pytest.raises(ValueError, match="read-only"):
        tenfold.compile(add_into)(producer, X)
    assert consume(tenfold.to_device(producer, "cuda")).read_only


def test_what_cannot_be_used_is_refused(stub):
    compiled = tenfold.compile(doubled)
    with pytest.raises(BufferError, match="type 10 of 1 x 8 bits"):
        compiled(Producer(stub, X.astype(np.uint8), code=10))
    with pytest.raises(tenfold.CompileError, match=r"`x` .* not aligned"):
        compiled(Producer(stub, X, offset=2))
    producer = Producer(stub, X)
    np.testing.assert_array_equal(compiled(producer), 2 * X)
    producer.device_type = 1
    with pytest.raises(TypeError, match="unsupported operand"):  # On the host, it is an object like any.
        compiled(producer)


def test_the_device_follows_the_producer(stub):
    compiled = tenfold.compile(doubled)
    assert [compiled(Producer(stub, X, gpu=n)).device for n in (0, 1, 0)] == ["cuda:0", "cuda:1", "cuda:0"]
    assert compiled(Producer(stub, X[:0])).shape == (0, 4)
    np.testing.assert_array_equal(tenfold.to_device(Producer(stub, X, gpu=1), "cpu"), X)


@pytest.mark.parametrize(("stream", "waits"), [(None, 0), (1, 0), (-1, 0), (2, 1), (0x7F00_0000_1234, 1)])
def test_a_consumers_stream_waits_for_ours(stub, stream, waits):
    array = tenfold.to_device(X, "cuda")
    stub.take_calls()
    consume(array, stream=stream).release()
    assert [arguments[0] for name, arguments in stub.calls if name == "cuStreamWaitEvent"] == [stream] * waits
    assert not {"cuStreamSynchronize", "cuCtxSynchronize"} & set(stub.take_calls())


def test_lent_memory_is_reused_only_after_its_release_and_every_streams_work(stub):
    seen = consume(tenfold.to_device(X, "cuda"), stream=2)
    other = tenfold.to_device(X, "cuda")
    assert other._array.address != seen.address
    assert not stub.take_calls()["cuCtxSynchronize"]
    seen.release()
    assert tenfold.to_device(X, "cuda")._array.address == seen.address
    assert stub.take_calls()["cuCtxSynchronize"] == 1


def test_a_copy_is_flagged_as_one(stub):
    on_gpu = tenfold.to_device(X, "cuda")
    for array in (on_gpu, tenfold.Tensor(X), tenfold.Tensor(X.astype(ml_dtypes.bfloat16))):
        assert [consume(array, copy=copy).is_copied for copy in (True, None, False)] == [True, False, False]
    assert consume(on_gpu, dl_device=(1, 0)).is_copied


def test_a_consumer_may_ask_for_a_copy_or_for_the_host(stub):
    array = tenfold.to_device(X, "cuda")
    assert consume(array, copy=True).address != consume(array, copy=False).address
    np.testing.assert_array_equal(np.from_dlpack(array, device="cpu"), X)
    for options in ({"dl_device": (1, 0), "copy": False}, {"dl_device": (2, 1)}):
        with pytest.raises(BufferError, match="cannot be shared"):
            array.__dlpack__(**options)
