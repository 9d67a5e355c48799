"""What plain numba cannot say, written as portable LLVM: stack arrays, prefetching and masks of 64 bits."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from streamf1._kernels import emit
from streamf1._kernels.emit import BIT, INT64


@intrinsic(prefer_literal=True)
def scratch(typing: Any, size: Any, dtype: Any) -> Any:
    """An array of constant `size` on the stack, with arbitrary contents."""
    array_type = types.Array(dtype.dtype, 1, "C")

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        item = context.get_data_type(array_type.dtype)
        data = cgutils.alloca_once(builder, item, size=size.literal_value)
        data.align = 64
        return emit.flat_array(context, builder, array_type, data, INT64(size.literal_value))

    return array_type(size, dtype), generate


@intrinsic
def reinterpret(typing: Any, array: Any, dtype: Any) -> Any:
    """The memory of a contiguous array, as a flat array of another type."""
    array_type = types.Array(dtype.dtype, 1, "C")

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        old, item = context.make_array(array)(context, builder, arguments[0]), context.get_data_type(dtype.dtype)
        size = builder.udiv(builder.mul(old.nitems, old.itemsize), INT64(context.get_abi_sizeof(item)))
        return emit.flat_array(context, builder, array_type, builder.bitcast(old.data, item.as_pointer()), size)

    return array_type(array, dtype), generate


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start to load `array[index]`. It is only a hint, so an index past the end is harmless."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        emit.prefetch(builder, emit.address_of(context, builder, array, *arguments))

    return types.void(array, types.int64), generate


@intrinsic
def differences(typing: Any, array: Any, start: Any) -> Any:
    """64 bits, of which bit `i` says whether `array[start + i]` differs from the item after it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        item = context.get_data_type(array.dtype)
        here = emit.address_of(context, builder, array, *arguments)
        pair = [emit.load(builder, at, item, 64) for at in (here, builder.gep(here, [INT64(1)]))]
        return builder.bitcast(builder.icmp_unsigned("!=", *pair), INT64)

    return types.uint64(array, types.int64), generate


@intrinsic
def lowest_bit(typing: Any, bits: Any) -> Any:
    """The position of the lowest bit that is set."""
    return types.int64(types.uint64), lambda context, builder, signature, bits: builder.cttz(bits[0], BIT(1))


@intrinsic
def count_bits(typing: Any, bits: Any) -> Any:
    return types.int64(types.uint64), lambda context, builder, signature, bits: builder.ctpop(bits[0])


@intrinsic
def matches(typing: Any, array: Any, start: Any, value: Any) -> Any:
    """64 bits, of which bit `i` says whether `array[start + i]` equals `value`, which its type must hold."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        item = context.get_data_type(array.dtype)
        items = emit.load(builder, emit.address_of(context, builder, array, *arguments[:2]), item, 64)
        if isinstance(array.dtype, types.Boolean):  # Any byte but zero is true.
            items = builder.zext(builder.icmp_unsigned("!=", items, items.type(None)), items.type)
        wanted = context.cast(builder, arguments[2], types.int64, array.dtype)
        wanted = emit.splat(builder, context.get_value_as_data(builder, array.dtype, wanted), 64)
        compare = builder.fcmp_ordered if isinstance(array.dtype, types.Float) else builder.icmp_unsigned
        return builder.bitcast(compare("==", items, wanted), INT64)

    return types.uint64(array, types.int64, types.int64), generate


@intrinsic
def add_where(typing: Any, array: Any, start: Any, bits: Any, amount: Any) -> Any:
    """Add `amount` to `array[start + i]` for each bit `i` that is set. All 64 items must exist."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = emit.address_of(context, builder, array, *arguments[:2])
        old = emit.load(builder, address, arguments[3].type, 64)
        add = builder.fadd if isinstance(array.dtype, types.Float) else builder.add
        chosen = builder.bitcast(arguments[2], ir.VectorType(BIT, 64))
        amounts = emit.splat(builder, arguments[3], 64)
        new = add(old, builder.select(chosen, amounts, amounts.type(None)))
        builder.store(new, builder.bitcast(address, new.type.as_pointer()), align=1)

    return types.void(array, types.int64, types.uint64, array.dtype), generate


@intrinsic
def word_at(typing: Any, data: Any, start: Any) -> Any:
    """The eight bytes from `data[start]`, aligned or not."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = emit.address_of(context, builder, data, *arguments)
        return builder.load(builder.bitcast(address, INT64.as_pointer()), align=1)

    return types.uint64(data, types.int64), generate
