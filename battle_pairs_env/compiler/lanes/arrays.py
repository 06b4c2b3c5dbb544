"""Gathers from arrays into lanes, and vector stores.

Arrays must be C-contiguous. An index is a flat element offset, whatever the array's shape,
and is not bounds-checked. `memcpy` is avoided, because a GPU copies it byte by byte.
"""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from battle_pairs_env.compiler.lanes.vector import (
    BYTE,
    INDEX,
    WORD,
    Lanes,
    get_common_type,
    make_constant_vector,
    map_lanes,
    pack_vector,
    unpack_vector,
)


def emit_load(
    context: Any, builder: Any, array_type: Any, array: Any, index: Any, value_type: Any
) -> Any:
    pointer = builder.gep(context.make_array(array_type)(context, builder, array).data, [index])
    pointer = builder.bitcast(pointer, value_type.as_pointer())
    return builder.load(pointer, align=array_type.dtype.bitwidth // 8)


def emit_store(
    context: Any, builder: Any, array_type: Any, array: Any, index: Any, value: Any
) -> None:
    pointer = builder.gep(context.make_array(array_type)(context, builder, array).data, [index])
    pointer = builder.bitcast(pointer, value.type.as_pointer())
    builder.store(value, pointer, align=array_type.dtype.bitwidth // 8)


def _make_gather(count: int) -> Any:
    """Return `load(array, index)`, which loads `count` adjacent elements as one unsigned int."""

    @intrinsic
    def load(_: Any, array: Any, index: Any) -> Any:
        int_type = ir.IntType(array.dtype.bitwidth * count)

        def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            def load_lane(offset: Any) -> Any:
                value = emit_load(context, builder, array, args[0], offset, int_type)
                return builder.zext(value, WORD)

            return map_lanes(builder, load_lane, args[1])

        return get_common_type(index)(array, get_common_type(index)), codegen

    return load


#: `gather(array, index)` is `array.flat[index]`, for one index or for lanes of them.
gather = _make_gather(1)
#: `gather`, with the four elements from `index` on packed into one integer.
gather_four = _make_gather(4)


@intrinsic
def scatter(_: Any, array: Any, index: Lanes, values: Any) -> Any:
    """For each lane, write the tuple of integers `values` to `array.flat[index:]`."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> None:
        operands = zip(cgutils.unpack_tuple(builder, args[2]), values, strict=True)
        vectors = args[1], *(context.cast(builder, *operand, index) for operand in operands)
        columns = (unpack_vector(builder, vector)[: index.count] for vector in vectors)
        for offset, *row in zip(*columns, strict=True):
            row = [context.cast(builder, value, types.int64, array.dtype) for value in row]
            emit_store(context, builder, array, args[0], offset, pack_vector(builder, row))

    return types.void(array, index, values), codegen


@intrinsic
def store_floats(_: Any, array: Any, values: Lanes) -> Any:
    """Write the lanes at the start of a float32 array."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> None:
        floats = builder.fptrunc(args[1], ir.VectorType(ir.FloatType(), values.width))
        if values.width == values.count:
            emit_store(context, builder, array, args[0], WORD(0), floats)
        else:
            for offset, value in enumerate(unpack_vector(builder, floats)[: values.count]):
                emit_store(context, builder, array, args[0], WORD(offset), value)

    return types.void(array, Lanes(values.count, types.float64)), codegen


def make_bit_writer(positions: Sequence[int]) -> Any:
    """Return `write_bits(words, index, bits)`, which stores each bit of `positions` as a byte."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> None:
        as_bytes = builder.bitcast(args[2], ir.VectorType(BYTE, 8))
        byte_indices = make_constant_vector(INDEX, [p // 8 for p in positions])
        source_bytes = builder.shuffle_vector(as_bytes, as_bytes, byte_indices)
        bit_masks = make_constant_vector(BYTE, [1 << p % 8 for p in positions])
        masked = builder.and_(source_bytes, bit_masks)
        ones = make_constant_vector(BYTE, [1] * len(positions))
        flags = builder.select(builder.icmp_unsigned("<", masked, ones), masked, ones)
        words = builder.bitcast(flags, ir.VectorType(WORD, len(positions) // 8))
        emit_store(context, builder, signature.args[0], args[0], args[1], words)

    @intrinsic
    def write_bits(_: Any, words: Any, index: Any, bits: Any) -> Any:
        return types.void(words, types.int64, types.int64), codegen

    return write_bits
