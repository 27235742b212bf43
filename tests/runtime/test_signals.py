import signal
from concurrent.futures import ThreadPoolExecutor

import llvmlite.binding as llvm
import pytest
from llvmlite import ir

from tenfold.runtime import native
from tenfold.runtime.signals import signals_deferred
from tenfold.runtime.target import host


@pytest.fixture(params=[signal.SIGINT, signal.SIGALRM, signal.SIGTERM])
def interrupting(request):
    before = signal.signal(request.param, signal.default_int_handler)
    yield request.param
    signal.signal(request.param, before)


def test_a_signal_waits_for_the_outermost_block(interrupting):
    finished = []
    with pytest.raises(KeyboardInterrupt), signals_deferred():
        with signals_deferred():
            signal.raise_signal(interrupting)
        finished.append(True)
    assert finished
    assert signal.getsignal(interrupting) is signal.default_int_handler


def test_another_thread_leaves_the_handlers_alone(interrupting):
    with ThreadPoolExecutor(1) as pool:
        handler = pool.submit(signals_deferred()(signal.getsignal), interrupting).result()
    assert handler is signal.default_int_handler


def test_llvmlite_finishes_making_an_object(interrupting, monkeypatch):
    made, initialise = [], llvm.ModuleRef.__init__

    def interrupted(self, *args):
        signal.raise_signal(interrupting)
        initialise(self, *args)
        made.append(self)

    monkeypatch.setattr(llvm.ModuleRef, "__init__", interrupted)
    with pytest.raises(KeyboardInterrupt):
        native.object_code(ir.Module(), host())
    assert [module.closed for module in made] == [True]
