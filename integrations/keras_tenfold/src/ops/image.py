"""Resizing. Tenfold has none of the other operations on images."""

from typing import Any

from keras.src.backend.common import standardize_data_format

from keras_tenfold.src.ops import adapting
from tenfold import nn


def resize(
    images: Any,
    size: Any,
    interpolation: str = "bilinear",
    antialias: bool = False,
    crop_to_aspect_ratio: bool = False,
    pad_to_aspect_ratio: bool = False,
    fill_mode: str = "constant",
    fill_value: float = 0.0,
    data_format: str | None = None,
) -> Any:
    if interpolation not in ("bilinear", "nearest"):
        raise adapting.refusal(f"`keras.ops.image.resize` with `interpolation={interpolation!r}`")
    if crop_to_aspect_ratio or pad_to_aspect_ratio:
        raise adapting.refusal(
            "`keras.ops.image.resize` with `crop_to_aspect_ratio` or `pad_to_aspect_ratio`"
        )
    op = adapting.computing(nn.resize, 1, adapting.same if interpolation == "nearest" else adapting.floating)
    return op(images, size, interpolation, antialias, data_format=standardize_data_format(data_format))


_MISSING = """affine_transform elastic_transform gaussian_blur hsv_to_rgb map_coordinates
perspective_transform rgb_to_grayscale rgb_to_hsv scale_and_translate sobel_edges"""
globals().update(adapting.unsupported("keras.ops.image", _MISSING))
