"""The LLVM types of a product's elements and vectors."""

from llvmlite import ir

from tenfold.passes.cpu.matmul.plan import Blocking, Product


def element_of(product: Product) -> ir.Type:
    if product.dtype.kind == "f":
        return {4: ir.FloatType(), 8: ir.DoubleType()}[product.dtype.itemsize]
    return ir.IntType(8 * product.dtype.itemsize)


def vector_of(plan: Blocking) -> ir.VectorType:
    return ir.VectorType(element_of(plan.product), plan.lanes)
