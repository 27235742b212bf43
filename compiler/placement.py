"""Which device a call runs on."""

from collections.abc import Mapping

from tenfold.errors import CompileError
from tenfold.runtime.devices.registry import CPU

DEFAULT_DEVICE = CPU
"""Where a call runs when neither `compile` nor an argument names a device."""


def choose_device(requested: str | None, residences: Mapping[str, str]) -> str:
    """`residences` has the name of an input for each device that holds one."""
    claims = {device: f"`{name}` is on {device}" for device, name in residences.items()}
    if requested is not None:
        claims.setdefault(requested, f"the function is compiled for {requested}")
    if len(claims) > 1:
        raise CompileError(
            f"One call cannot use several devices, but {' and '.join(claims.values())}.",
            "Move the arrays with tenfold.to_device.",
        )
    return next(iter(claims), DEFAULT_DEVICE)
