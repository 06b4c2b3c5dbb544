"""Blocks: 64 float32 values that stay in a CPU's vector registers through a loop.

LLVM would keep a short array in memory, and load and store it on every pass. As for lanes, an index
counts elements from the start of a C-contiguous array, and is not bounds-checked.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, register_model

from battle_pairs_env.compiler.lanes.arrays import emit_load, emit_store
from battle_pairs_env.compiler.lanes.vector import INDEX, WORD

BLOCK_SIZE = 64
_VECTOR = ir.VectorType(ir.FloatType(), BLOCK_SIZE)
_ZEROS = _VECTOR(None)


class _Block(types.Type):
    pass


@register_model(_Block)
class _BlockModel(models.PrimitiveModel):
    def __init__(self, manager: Any, block: _Block) -> None:
        super().__init__(manager, block, _VECTOR)


_BLOCK = _Block("FloatBlock")


@intrinsic
def load_block(_: Any, array: Any, index: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return emit_load(context, builder, array, args[0], args[1], _VECTOR)

    return _BLOCK(array, types.int64), codegen


@intrinsic
def store_block(_: Any, array: Any, index: Any, block: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> None:
        emit_store(context, builder, array, *args)

    return types.void(array, types.int64, _BLOCK), codegen


@intrinsic
def multiply_add(_: Any, scalar: Any, block: Any, total: Any) -> Any:
    """`scalar * block + total`."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.insert_element(_ZEROS, args[0], INDEX(0))
        repeated = builder.shuffle_vector(first, first, ir.VectorType(INDEX, BLOCK_SIZE)(None))
        name, signature = f"llvm.fmuladd.v{BLOCK_SIZE}f32", ir.FunctionType(_VECTOR, [_VECTOR] * 3)
        function = cgutils.get_or_insert_function(builder.module, signature, name)
        return builder.call(function, [repeated, *args[1:]])

    return _BLOCK(types.float32, _BLOCK, _BLOCK), codegen


@intrinsic
def clamp_to_positive(_: Any, block: Any) -> Any:
    """`block`, with 0 in place of each negative value."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<=", args[0], _ZEROS), _ZEROS, args[0])

    return _BLOCK(_BLOCK), codegen


@intrinsic
def find_nonzero_bits(_: Any, block: Any) -> Any:
    """A bit for each value that is not 0."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(builder.fcmp_unordered("!=", args[0], _ZEROS), WORD)

    return types.uint64(_BLOCK), codegen
