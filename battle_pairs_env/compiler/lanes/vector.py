"""Lanes as a Numba type, held in an LLVM vector."""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba.core import types
from numba.core.typeconv import Conversion
from numba.extending import lower_cast, models, register_model

BYTE, INDEX, WORD = ir.IntType(8), ir.IntType(32), ir.IntType(64)


def get_vector_width(count: int) -> int:
    """Return the element count of the LLVM vector that holds `count` lanes.

    LLVM can crash on vectors of three, so they get a fourth element, which repeats the first.
    """
    return 4 if count == 3 else count


def pad_lanes(values: Sequence[Any]) -> list[Any]:
    """Pad one value per lane to the vector's width."""
    return [*values, values[0]][: get_vector_width(len(values))]


class Lanes(types.Type):
    """`count` numbers, all int64 or all float64. Integers that become floats must fit 32 bits."""

    def __init__(self, count: int, dtype: Any = types.int64) -> None:
        self.count, self.width, self.dtype = count, get_vector_width(count), dtype
        super().__init__(f"Lanes({count}, {dtype})")

    def can_convert_from(self, context: Any, other: Any) -> Any:
        return Conversion.safe if get_common_type(self, other) == self else None


@register_model(Lanes)
class LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element_type = manager[lanes.dtype].get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element_type, lanes.width))


def get_common_type(*operands: Any) -> Any:
    """Return the type that `operands` promote to, or None if one is not numeric."""
    dtypes = [operand.dtype if isinstance(operand, Lanes) else operand for operand in operands]
    if not all(isinstance(dtype, types.Integer | types.Boolean | types.Float) for dtype in dtypes):
        return None
    dtype = types.float64 if any(isinstance(d, types.Float) for d in dtypes) else types.int64
    counts = [operand.count for operand in operands if isinstance(operand, Lanes)]
    return Lanes(counts[0], dtype) if counts else dtype


def make_constant_vector(element_type: Any, values: Sequence[int]) -> Any:
    return ir.VectorType(element_type, len(values))(list(values))


def pack_vector(builder: Any, values: Sequence[Any]) -> Any:
    vector = ir.VectorType(values[0].type, len(values))(ir.Undefined)
    for lane, value in enumerate(values):
        vector = builder.insert_element(vector, value, INDEX(lane))
    return vector


def unpack_vector(builder: Any, vector: Any) -> list[Any]:
    return [builder.extract_element(vector, INDEX(lane)) for lane in range(vector.type.count)]


def map_lanes(builder: Any, emit: Callable[[Any], Any], value: Any) -> Any:
    """Call `emit` for each lane, or once for a scalar."""
    if isinstance(value.type, ir.VectorType):
        return pack_vector(builder, [emit(element) for element in unpack_vector(builder, value)])
    return emit(value)


@lower_cast(types.Number, Lanes)
@lower_cast(types.Boolean, Lanes)
def _broadcast_scalar(context: Any, builder: Any, source: Any, lanes: Lanes, value: Any) -> Any:
    return pack_vector(builder, [context.cast(builder, value, source, lanes.dtype)] * lanes.width)


@lower_cast(Lanes, Lanes)
def _cast_to_float(context: Any, builder: Any, source: Lanes, lanes: Lanes, value: Any) -> Any:
    as_int32 = builder.trunc(value, ir.VectorType(INDEX, lanes.width))  # AVX2 converts only int32
    return builder.sitofp(as_int32, context.get_value_type(lanes))
