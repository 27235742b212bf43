"""Registers the scalar type of ml_dtypes, once the user has imported that."""

from tenfold.dialects.dtypes import bfloat16
from tenfold.frontend.operations.python_builtins import register_scalar_type

register_scalar_type(bfloat16())
