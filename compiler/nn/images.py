"""What the functions of images share: the two orders of their axes, and windows that must fit."""

from tenfold.dialects.ten import Value
from tenfold.dialects.types import Shape
from tenfold.frontend.tracer import Tracer
from tenfold.numpy.conventions import require_choice
from tenfold.numpy.typing import Padding, ShapeLike
from tenfold.prims.geometry import WindowGeometry, per_axis


def is_channels_first(data_format: str | None) -> bool:
    require_choice("data_format", data_format, (None, "channels_last", "channels_first"))
    return bool(data_format == "channels_first")


def channels_last(x: Value, data_format: str | None) -> Value:
    if x.ndim < 3:
        raise ValueError(
            f"inputs need a batch axis, a channel axis and a spatial one, but have shape {x.shape}"
        )
    return x.move_axis(1, x.ndim - 1) if is_channels_first(data_format) else x


def in_format(x: Value, data_format: str | None) -> Tracer:
    """The result, from a value that has its channels last."""
    return Tracer.fresh(x.move_axis(x.ndim - 1, 1) if is_channels_first(data_format) else x)


def geometry_over(
    x: Value, sizes: Shape, strides: ShapeLike | None, padding: Padding, dilation_rate: ShapeLike
) -> WindowGeometry:
    """The windows over the spatial axes of `x`, which has its channels last."""
    steps = per_axis("strides", strides, len(sizes)), per_axis("dilation_rate", dilation_rate, len(sizes))
    geometry = WindowGeometry(x.shape[1:-1], sizes, *steps).with_padding(padding)
    if x.size and 0 in geometry.counts:
        raise ValueError(
            f"a window that spans {geometry.spans} does not fit in the padded size {geometry.padded_extents}"
        )
    return geometry
