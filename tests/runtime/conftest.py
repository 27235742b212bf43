import pytest

from support.cuda_stub import Stub
from tenfold import placement
from tenfold.runtime.devices import registry


@pytest.fixture
def stub(monkeypatch):
    """While this lasts, `cuda:0` and `cuda:1` are the stub's."""
    pytest.importorskip("triton")
    monkeypatch.setattr(placement, "DEFAULT_DEVICE", "cpu")
    made = Stub(monkeypatch)
    yield made
    made.drain()
    assert not made.violations
    assert not made.contexts, "a context was left current"


@pytest.fixture
def gpu(stub):
    device = registry.open_device("cuda:0")
    stub.take_calls()
    return device
