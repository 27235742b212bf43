"""`ten`, the tensor dialect: pure values and few primitives."""

from xdsl.ir import Dialect

from tenfold.dialects.base import ParameterAttr
from tenfold.dialects.ten.builder import Builder, EagerBuilder, IRBuilder, Value
from tenfold.dialects.ten.calls import CallOp
from tenfold.dialects.ten.control import CondOp, ScanOp, WhileOp
from tenfold.dialects.ten.convolution import ConvolveOp
from tenfold.dialects.ten.debugging import CallbackOp, LabelOp, WatchOp
from tenfold.dialects.ten.elementwise import ELEMENTWISE, BitcastOp, CastOp, ElementwiseOp, SelectOp
from tenfold.dialects.ten.external import CheckOp, FrameStateOp, LibraryOp, StatefulOp
from tenfold.dialects.ten.function import FuncOp, ReturnOp
from tenfold.dialects.ten.host import DrawOp, HostCallOp, OpaqueOp
from tenfold.dialects.ten.indexing import ConcatenateOp, GatherOp, ScatterOp, UpdateOp
from tenfold.dialects.ten.interpreter import interpret
from tenfold.dialects.ten.primitive import Primitive
from tenfold.dialects.ten.reductions import (
    ArgReduceOp,
    ContractOp,
    CumulativeOp,
    ReduceOp,
    WideningContractOp,
)
from tenfold.dialects.ten.regions import RegionOp
from tenfold.dialects.ten.sizing import BindSizeOp, RefineOp, StretchOp
from tenfold.dialects.ten.sources import ConstantOp, EmptyOp, IotaOp, Literal, SizeOp
from tenfold.dialects.ten.transforms import (
    BarrierOp,
    CheckpointOp,
    CompositeOp,
    CustomJvpOp,
    CustomOp,
    CustomVjpOp,
    IdentityOp,
    JvpOp,
    LinearOp,
    StopGradientOp,
    TransformOp,
    VjpOp,
    VmapOp,
)
from tenfold.dialects.ten.views import BroadcastOp, ReshapeOp, SliceOp, TransposeOp, ViewOp, WindowsOp
from tenfold.dialects.types import ArrayType

PRIMITIVES: tuple[type[Primitive], ...] = (
    *ELEMENTWISE.values(),
    *(ConstantOp, EmptyOp, IotaOp, SizeOp),
    *(BroadcastOp, ReshapeOp, SliceOp, TransposeOp, WindowsOp),
    *(BindSizeOp, RefineOp, StretchOp),
    *(ConcatenateOp, GatherOp, ScatterOp, UpdateOp),
    *(ArgReduceOp, ContractOp, ConvolveOp, CumulativeOp, ReduceOp, WideningContractOp),
    *(CheckOp, FrameStateOp, LibraryOp),
    *(CallbackOp, LabelOp, WatchOp),
    *(DrawOp, HostCallOp, OpaqueOp),
    *(CallOp, CondOp, ScanOp, WhileOp),
    *(JvpOp, VjpOp, VmapOp),
    *(CheckpointOp, CustomJvpOp, CustomVjpOp, LinearOp, BarrierOp, StopGradientOp),
)

Ten = Dialect("ten", [FuncOp, ReturnOp, *PRIMITIVES], [ArrayType, ParameterAttr])

__all__ = [
    "ELEMENTWISE",
    "PRIMITIVES",
    "ArgReduceOp",
    "BarrierOp",
    "BindSizeOp",
    "BitcastOp",
    "BroadcastOp",
    "Builder",
    "CallOp",
    "CallbackOp",
    "CastOp",
    "CheckOp",
    "CheckpointOp",
    "CompositeOp",
    "ConcatenateOp",
    "CondOp",
    "ConstantOp",
    "ContractOp",
    "ConvolveOp",
    "CumulativeOp",
    "CustomJvpOp",
    "CustomOp",
    "CustomVjpOp",
    "DrawOp",
    "EagerBuilder",
    "ElementwiseOp",
    "EmptyOp",
    "FrameStateOp",
    "FuncOp",
    "GatherOp",
    "HostCallOp",
    "IRBuilder",
    "IdentityOp",
    "IotaOp",
    "JvpOp",
    "LabelOp",
    "LibraryOp",
    "LinearOp",
    "Literal",
    "OpaqueOp",
    "Primitive",
    "ReduceOp",
    "RefineOp",
    "RegionOp",
    "ReshapeOp",
    "ReturnOp",
    "ScanOp",
    "ScatterOp",
    "SelectOp",
    "SizeOp",
    "SliceOp",
    "StatefulOp",
    "StopGradientOp",
    "StretchOp",
    "Ten",
    "TransformOp",
    "TransposeOp",
    "UpdateOp",
    "Value",
    "ViewOp",
    "VjpOp",
    "VmapOp",
    "WatchOp",
    "WhileOp",
    "WindowsOp",
    "interpret",
]  # fmt: skip
