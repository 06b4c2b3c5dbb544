"""Elementwise operators and functions. The named functions take scalars too."""

import operator
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, lower_builtin, type_callable

from battle_pairs_env.compiler.lanes.vector import WORD, Lanes, get_common_type, map_lanes

# Python's name for an operator, and llvmlite's for integers and for floats.
_ARITHMETIC = {
    "add": ("add", "fadd"),
    "sub": ("sub", "fsub"),
    "mul": ("mul", "fmul"),
    "truediv": (None, "fdiv"),
    "mod": ("urem", None),
    "and": ("and_", None),
    "or": ("or_", None),
    "xor": ("xor", None),
    "lshift": ("shl", None),
    "rshift": ("lshr", None),
}
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}


def _define_operator(name: str, int_instruction: str | None, float_instruction: str | None) -> None:
    instructions = {types.int64: int_instruction, types.float64: float_instruction}

    def infer_result_type(a: Any, b: Any) -> Any:
        lanes = get_common_type(a, b)
        return lanes if isinstance(lanes, Lanes) and instructions[lanes.dtype] else None

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = signature.return_type
        a, b = (context.cast(builder, args[i], signature.args[i], lanes) for i in (0, 1))
        if name in _COMPARISONS:
            is_true = builder.icmp_signed(int_instruction, a, b)
            return builder.zext(is_true, ir.VectorType(WORD, lanes.width))
        return getattr(builder, str(instructions[lanes.dtype]))(a, b)

    function = getattr(operator, f"__{name}__")
    type_callable(function)(lambda context: infer_result_type)
    lower_builtin(function, Lanes, Lanes)(codegen)
    for scalar in (types.Number, types.Boolean):
        lower_builtin(function, Lanes, scalar)(codegen)
        lower_builtin(function, scalar, Lanes)(codegen)


for _name, _instructions in _ARITHMETIC.items():
    _define_operator(_name, *_instructions)
    _define_operator(f"i{_name}", *_instructions)
for _name, _symbol in _COMPARISONS.items():
    _define_operator(_name, _symbol, None)


@intrinsic
def where(_: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """Choose lane by lane, as `np.where` does. Both values are evaluated."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.icmp_signed("!=", args[0], args[0].type(None)), *args[1:])

    result_type = get_common_type(condition, if_true, if_false)
    return result_type(get_common_type(condition), result_type, result_type), codegen


@intrinsic
def wrapping_product(_: Any, a: Any, b: Any) -> Any:
    """`a * b`, wrapping around on overflow."""
    result_type = get_common_type(a, b)
    signature = result_type(result_type, result_type)
    return signature, lambda context, builder, signature, args: builder.mul(*args)


@intrinsic
def count_bits(_: Any, bits: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return map_lanes(builder, builder.ctpop, args[0])

    return get_common_type(bits)(get_common_type(bits)), codegen


@intrinsic
def find_lowest_bit(_: Any, bits: Any) -> Any:
    """Return the index of the lowest set bit, or 64 if none is set."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return map_lanes(builder, lambda word: builder.cttz(word, cgutils.false_bit), args[0])

    return get_common_type(bits)(get_common_type(bits)), codegen
