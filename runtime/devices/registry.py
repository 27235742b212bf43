"""Finds a device by its name."""

import os
import re
import threading

from tenfold.runtime.devices.device import Device
from tenfold.runtime.plugins import import_plugin

CPU, INTERPRETER = "cpu", "triton-interpreter"

_opened: dict[str, Device] = {}
_lock = threading.RLock()


def canonical(name: object) -> str:
    """The one spelling of a device's name. The device need not exist."""
    if not isinstance(name, str):
        raise TypeError(f"A device is named by a string such as 'cuda', not by a {type(name).__name__}.")
    if name in (CPU, INTERPRETER):
        return name
    if match := re.fullmatch(r"cuda(?::([0-9]+))?", name):
        return f"cuda:{int(match[1] or 0)}"
    raise ValueError(f"There is no device {name!r}. Use 'cpu', 'cuda', 'cuda:N' or 'triton-interpreter'.")


def usable_devices() -> tuple[str, ...]:
    """The CPU and each GPU. The interpreter, which is for debugging, is left out."""
    count = import_plugin("GPU driver").count_gpus()
    return CPU, *(f"cuda:{number}" for number in range(count))


def open_device(name: str) -> Device:
    """Takes a canonical name other than `CPU`. Raises `RuntimeError` with what is missing, if anything is."""
    with _lock:
        if name not in _opened:
            _opened[name] = _open(name)
        return _opened[name]


def _open(name: str) -> Device:
    if name == INTERPRETER:
        if problem := triton_problem():
            raise RuntimeError(f"The device {name!r} cannot be used. {problem}")
        return import_plugin("interpreter device").InterpreterDevice()
    return import_plugin("GPU device").CudaDevice(int(name.removeprefix("cuda:")))


def triton_problem() -> str | None:
    try:
        import triton  # noqa: F401
    except ImportError as error:
        return f"Triton is missing ({error}): pip install triton, or install Tenfold with its gpu extra."
    return None


def _unlock_in_child() -> None:
    global _lock
    _lock = threading.RLock()


os.register_at_fork(after_in_child=_unlock_in_child)
