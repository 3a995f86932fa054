"""LLVM intrinsics that numba lacks, mainly SIMD arithmetic on eight models at once.

A *table* is a float64 array of shape (rows,) for one model, or (rows, LANES) for a block of models.
`load` returns a float or a vector accordingly, and the operators accept both. So one kernel
serves both shapes, with bit-identical results.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from pipeline.numerics.jit import Array

LANES = 8
_DOUBLE, _INDEX = ir.DoubleType(), ir.IntType(32)
_VECTOR, _WORDS = ir.VectorType(_DOUBLE, LANES), ir.VectorType(ir.IntType(64), LANES)
INDEX_BIAS = 2.0**52  # after adding an integer to this float, its low bits hold that integer


class _VectorType(types.Type):
    pass


_vector_type = _VectorType("lanes")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, value_type: Any) -> None:
        super().__init__(manager, value_type, _VECTOR)


def allocate_aligned_table(rows: int, lanes: int) -> Array:
    """Allocate an uninitialized table that is aligned to cache lines."""
    padded = np.empty(rows * lanes + LANES)
    offset = -padded.ctypes.data % 64 // 8
    table = padded[offset : offset + rows * lanes]
    return table.reshape(rows, lanes) if lanes > 1 else table


def _build_lanewise(emit_code: Callable[..., Any], *argument_types: Any) -> Any:
    """Return the signature and code generator of an operation. Floats are broadcast if an argument is a vector."""
    has_vector = _vector_type in argument_types

    def broadcast(builder: Any, value: Any) -> Any:
        first = builder.insert_element(_VECTOR(ir.Undefined), value, _INDEX(0))
        return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, LANES)(None))

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit_code(builder, *[broadcast(builder, v) if has_vector and v.type == _DOUBLE else v for v in values])

    arguments = [value_type if value_type == _vector_type else types.float64 for value_type in argument_types]
    return (_vector_type if has_vector else types.float64)(*arguments), generate_code


def _make_llvm_emitter(name: str) -> Callable[..., Any]:
    def emit_code(builder: Any, *values: Any) -> Any:
        value_type = values[0].type
        full_name = f"llvm.{name}.{f'v{LANES}' if value_type == _VECTOR else ''}f64"
        function_type = ir.FunctionType(value_type, [value_type] * len(values))
        return builder.call(cgutils.get_or_insert_function(builder.module, function_type, full_name), values)

    return emit_code


@intrinsic
def fma(typing_context: Any, a: Any, b: Any, c: Any) -> Any:
    """Return a·b + c with a single rounding."""
    return _build_lanewise(_make_llvm_emitter("fma"), a, b, c)


@intrinsic
def rint(typing_context: Any, a: Any) -> Any:
    return _build_lanewise(_make_llvm_emitter("rint"), a)


@intrinsic
def fabs(typing_context: Any, a: Any) -> Any:
    return _build_lanewise(_make_llvm_emitter("fabs"), a)


@intrinsic
def select_positive(typing_context: Any, condition: Any, a: Any, b: Any) -> Any:
    """Return a where `condition` is positive, and b where it is not or is NaN."""

    def emit_code(builder: Any, value: Any, if_positive: Any, otherwise: Any) -> Any:
        is_positive = builder.fcmp_ordered(">", value, value.type(None))
        return builder.select(is_positive, if_positive, otherwise)

    return _build_lanewise(emit_code, condition, a, b)


def _make_bitwise_emitter(instruction: str) -> Callable[..., Any]:
    """Return an emitter of a bitwise instruction on the 512 raw bits of vectors."""

    def emit_code(builder: Any, *values: Any) -> Any:
        words = [builder.bitcast(value, _WORDS) for value in values]
        return builder.bitcast(getattr(builder, instruction)(*words), _VECTOR)

    return emit_code


def _overload_operator(emit_code: Callable[..., Any], *operators: Any) -> None:
    @intrinsic
    def emit_operator(typing_context: Any, a: Any, b: Any) -> Any:
        return _build_lanewise(emit_code, a, b)

    def apply_operator(a: Any, b: Any) -> Any:
        return emit_operator(a, b)

    def select_overload(a: Any, b: Any) -> Any:
        return apply_operator if _vector_type in (a, b) else None

    # Machine code is linked by function name, also when different processes compiled and cached it.
    apply_operator.__name__ = apply_operator.__qualname__ = f"lanes_{operators[0].__name__}"
    for operator_function in operators:
        overload(operator_function)(select_overload)


_overload_operator(ir.IRBuilder.fadd, operator.add, operator.iadd)
_overload_operator(ir.IRBuilder.fsub, operator.sub)
_overload_operator(ir.IRBuilder.fmul, operator.mul)
_overload_operator(ir.IRBuilder.fdiv, operator.truediv)
_overload_operator(_make_bitwise_emitter("and_"), operator.and_)
_overload_operator(_make_bitwise_emitter("or_"), operator.or_, operator.ior)
_overload_operator(_make_bitwise_emitter("xor"), operator.xor)


@overload(operator.invert)
def _select_invert(a: Any) -> Any:
    def invert_vector(a: Any) -> Any:
        return _invert_bits(a)

    return invert_vector if a == _vector_type else None


@intrinsic
def _invert_bits(typing_context: Any, a: Any) -> Any:
    def emit_code(builder: Any, value: Any) -> Any:
        return _make_bitwise_emitter("xor")(builder, value, _WORDS([-1] * LANES))

    return _build_lanewise(emit_code, a)


@intrinsic
def has_any_bit(typing_context: Any, a: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        mask = builder.icmp_unsigned("!=", builder.bitcast(values[0], _WORDS), _WORDS(None))
        return builder.icmp_unsigned("!=", builder.bitcast(mask, ir.IntType(LANES)), ir.IntType(LANES)(0))

    return types.boolean(_vector_type), generate_code


def _get_row_pointer(context: Any, builder: Any, signature: Any, values: Any) -> tuple[Any, Any]:
    value_type = _VECTOR if signature.args[0].ndim == 2 else _DOUBLE
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    rows = builder.bitcast(data, value_type.as_pointer())
    return builder.gep(rows, [values[1]], source_etype=value_type), value_type


def _get_row_type(table: Any) -> Any:
    return _vector_type if table.ndim == 2 else types.float64


@intrinsic
def load_row(typing_context: Any, table: Any, row: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer, value_type = _get_row_pointer(context, builder, signature, values)
        return builder.load(pointer, align=8, typ=value_type)

    return _get_row_type(table)(table, types.intp), generate_code


@intrinsic
def store_row(typing_context: Any, table: Any, row: Any, number: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _get_row_pointer(context, builder, signature, values)[0], align=8)
        return context.get_dummy_value()

    return types.none(table, types.intp, _get_row_type(table)), generate_code


@intrinsic
def gather_pairs(typing_context: Any, pairs: Any, table: Any, row: Any) -> Any:
    """Load both columns of `pairs` at the indices in `table[row]`. Each index is stored plus INDEX_BIAS."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def get_data_pointer(i: int, value_type: Any) -> Any:
            return builder.bitcast(
                context.make_array(signature.args[i])(context, builder, values[i]).data, value_type.as_pointer()
            )

        def shuffle_vectors(a: Any, b: Any, order: range) -> Any:
            return builder.shuffle_vector(a, b, ir.VectorType(_INDEX, len(order))(list(order)))

        pair = ir.VectorType(_DOUBLE, 2)
        width = LANES if table.ndim == 2 else 1
        parts = []
        for i in range(width):
            low_word_offset = builder.add(builder.mul(values[2], values[2].type(2 * width)), values[2].type(2 * i))
            index = builder.load(
                builder.gep(get_data_pointer(1, _INDEX), [low_word_offset], source_etype=_INDEX), typ=_INDEX
            )
            pointer = builder.gep(get_data_pointer(0, pair), [builder.zext(index, values[2].type)], source_etype=pair)
            parts.append(builder.load(pointer, align=8, typ=pair))
        while len(parts) > 2:
            parts = [shuffle_vectors(a, b, range(2 * a.type.count)) for a, b in zip(parts[::2], parts[1::2])]
        columns = [
            shuffle_vectors(parts[0], parts[1], range(i, 2 * LANES, 2))
            if width > 1
            else builder.extract_element(parts[0], _INDEX(i))
            for i in range(2)
        ]
        return context.make_tuple(builder, signature.return_type, columns)

    return types.UniTuple(_get_row_type(table), 2)(pairs, table, types.intp), generate_code


@intrinsic
def make_zero_row(typing_context: Any, table: Any) -> Any:
    """Return zero in the row type of `table`."""
    return _get_row_type(table)(table), lambda *_: (_VECTOR if table.ndim == 2 else _DOUBLE)(None)


@intrinsic
def extract_lane(typing_context: Any, number: Any, index: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.extract_element(*values) if number == _vector_type else values[0]

    return types.float64(number, types.intp), generate_code


@intrinsic
def multiply_high(typing_context: Any, a: Any, b: Any) -> Any:
    """Return the upper 64 bits of a·b."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        int128 = ir.IntType(128)
        product = builder.mul(builder.zext(values[0], int128), builder.zext(values[1], int128))
        return builder.trunc(builder.lshr(product, int128(64)), ir.IntType(64))

    return types.int64(types.uint64, types.uint64), generate_code


@intrinsic
def count_bits(typing_context: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda context, builder, signature, values: builder.ctpop(values[0])
