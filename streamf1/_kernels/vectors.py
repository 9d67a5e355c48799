"""What plain numba cannot say, written as portable LLVM: stack arrays, prefetching and vector loops."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 16
BLOCK = 128
_BIT, _BYTE, _INT16, _INT32, _INT64 = map(ir.IntType, (1, 8, 16, 32, 64))


def _call(builder: Any, name: str, returns: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(returns, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _load(builder: Any, address: Any, item: Any, lanes: int) -> Any:
    return builder.load(builder.bitcast(address, ir.VectorType(item, lanes).as_pointer()), align=1)


def _splat(builder: Any, value: Any, lanes: int = LANES) -> Any:
    vector = builder.insert_element(ir.VectorType(value.type, lanes)(None), value, _INT32(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT32, lanes)(None))


def _lanes(numbers: Iterable[int]) -> Any:
    return ir.VectorType(_INT32, LANES)(list(numbers))


def _reduce(builder: Any, operation: str, vector: Any) -> Any:
    item = vector.type.element
    return _call(builder, f"llvm.vector.reduce.{operation}.v{LANES}{item}", item, vector)


def _order(builder: Any, bits: Any, infinity: Any, largest: Any) -> Any:
    magnitude = builder.and_(bits, largest)
    signed = builder.select(builder.icmp_signed("<", bits, bits.type(None)), builder.neg(magnitude), magnitude)
    return builder.select(builder.icmp_signed(">", magnitude, infinity), largest, signed)


def _prefetch(builder: Any, address: Any, ahead: int = 0) -> None:
    address = builder.gep(builder.bitcast(address, cgutils.voidptr_t), [_INT64(ahead)])
    _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _INT32(0), _INT32(3), _INT32(1))


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [index])


def _flat_array(context: Any, builder: Any, array_type: Any, data: Any, size: Any) -> Any:
    width = _INT64(context.get_abi_sizeof(context.get_data_type(array_type.dtype)))
    array = context.make_array(array_type)(context, builder)
    context.populate_array(array, data=data, shape=[size], strides=[width], itemsize=width, meminfo=None)
    return array._getvalue()


@intrinsic(prefer_literal=True)
def scratch(typing: Any, size: Any, dtype: Any) -> Any:
    """An array of constant `size` on the stack, with arbitrary contents."""
    array_type = types.Array(dtype.dtype, 1, "C")

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        item = context.get_data_type(array_type.dtype)
        data = cgutils.alloca_once(builder, item, size=size.literal_value)
        data.align = 64
        return _flat_array(context, builder, array_type, data, _INT64(size.literal_value))

    return array_type(size, dtype), generate


@intrinsic
def reinterpret(typing: Any, array: Any, dtype: Any) -> Any:
    """The memory of a contiguous array, as a flat array of another type."""
    array_type = types.Array(dtype.dtype, 1, "C")

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        old, item = context.make_array(array)(context, builder, arguments[0]), context.get_data_type(dtype.dtype)
        size = builder.udiv(builder.mul(old.nitems, old.itemsize), _INT64(context.get_abi_sizeof(item)))
        return _flat_array(context, builder, array_type, builder.bitcast(old.data, item.as_pointer()), size)

    return array_type(array, dtype), generate


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start to load `array[index]`. It is only a hint, so an index past the end is harmless."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        _prefetch(builder, _address(context, builder, array, *arguments))

    return types.void(array, types.int64), generate


@intrinsic
def differences(typing: Any, array: Any, start: Any) -> Any:
    """64 bits, of which bit `i` says whether `array[start + i]` differs from the item after it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        item = context.get_data_type(array.dtype)
        here = _address(context, builder, array, *arguments)
        pair = [_load(builder, at, item, 64) for at in (here, builder.gep(here, [_INT64(1)]))]
        return builder.bitcast(builder.icmp_unsigned("!=", *pair), _INT64)

    return types.uint64(array, types.int64), generate


@intrinsic
def lowest_bit(typing: Any, bits: Any) -> Any:
    """The position of the lowest bit that is set."""
    return types.int64(types.uint64), lambda context, builder, signature, bits: builder.cttz(bits[0], _BIT(1))


@intrinsic
def count_bits(typing: Any, bits: Any) -> Any:
    return types.int64(types.uint64), lambda context, builder, signature, bits: builder.ctpop(bits[0])


@intrinsic
def matches(typing: Any, array: Any, start: Any, value: Any) -> Any:
    """64 bits, of which bit `i` says whether `array[start + i]` equals `value`, which its type must hold."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        item = context.get_data_type(array.dtype)
        items = _load(builder, _address(context, builder, array, *arguments[:2]), item, 64)
        if isinstance(array.dtype, types.Boolean):  # Any byte but zero is true.
            items = builder.zext(builder.icmp_unsigned("!=", items, items.type(None)), items.type)
        wanted = context.cast(builder, arguments[2], types.int64, array.dtype)
        wanted = _splat(builder, context.get_value_as_data(builder, array.dtype, wanted), 64)
        compare = builder.fcmp_ordered if isinstance(array.dtype, types.Float) else builder.icmp_unsigned
        return builder.bitcast(compare("==", items, wanted), _INT64)

    return types.uint64(array, types.int64, types.int64), generate


@intrinsic
def add_where(typing: Any, array: Any, start: Any, bits: Any, amount: Any) -> Any:
    """Add `amount` to `array[start + i]` for each bit `i` that is set. All 64 items must exist."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, array, *arguments[:2])
        old = _load(builder, address, arguments[3].type, 64)
        add = builder.fadd if isinstance(array.dtype, types.Float) else builder.add
        chosen = builder.bitcast(arguments[2], ir.VectorType(_BIT, 64))
        amounts = _splat(builder, arguments[3], 64)
        new = add(old, builder.select(chosen, amounts, amounts.type(None)))
        builder.store(new, builder.bitcast(address, new.type.as_pointer()), align=1)

    return types.void(array, types.int64, types.uint64, array.dtype), generate


@intrinsic
def order(typing: Any, bits: Any, infinity: Any) -> Any:
    """An integer that sorts as the float with these bits does. NaN alone sorts above `infinity`.

    A float is a sign and a magnitude whose bits sort as an integer's do, whatever its format. So one
    kernel compares float16, bfloat16, float32 and float64 exactly, given the bits of their infinity.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value, limit = arguments
        return _order(builder, value, limit, value.type(bits.maxval))

    return bits(bits, bits), generate


class _Leaders:
    """Emits the code that keeps, in each lane, the largest float so far and the offset where it first came."""

    def __init__(self, builder: Any, infinity: Any, first: Any) -> None:
        self._builder, self._infinity = builder, _splat(builder, infinity)
        self._largest = _splat(builder, infinity.type(2 ** (infinity.type.width - 1) - 1))
        self._best = cgutils.alloca_once_value(builder, _order(builder, first, self._infinity, self._largest))
        self._offsets = cgutils.alloca_once_value(builder, ir.VectorType(_INT32, LANES)(None))

    def meet(self, bits: Any, offset: Any) -> None:
        builder, (best, offsets) = self._builder, self.load()
        keys = _order(builder, bits, self._infinity, self._largest)
        better = builder.icmp_signed(">", keys, best)
        builder.store(builder.select(better, keys, best), self._best)
        builder.store(builder.select(better, _splat(builder, offset), offsets), self._offsets)

    def load(self) -> tuple[Any, Any]:
        return self._builder.load(self._best), self._builder.load(self._offsets)


@intrinsic
def first_largest(typing: Any, array: Any, start: Any, count: Any, infinity: Any) -> Any:
    """Where the first largest of the `count` floats from `array[start]` is, or -1 if any is NaN.

    `count` is at least LANES. Each lane finds its own best; of those that hold the best of all, the earliest wins.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values, start, count, infinity = arguments
        first, count = _address(context, builder, array, values, start), builder.trunc(count, _INT32)

        def bits_at(offset: Any) -> Any:
            _prefetch(builder, address := builder.gep(first, [offset]), 4096)
            return _load(builder, address, infinity.type, LANES)

        leaders = _Leaders(builder, infinity, bits_at(_INT32(0)))
        last = builder.sub(count, _INT32(LANES))  # The last vector overlaps the one before it.
        with cgutils.for_range_slice(builder, _INT32(LANES), last, _INT32(LANES), _INT32) as (offset, _):
            leaders.meet(bits_at(offset), offset)
        leaders.meet(bits_at(last), last)
        best, offsets = leaders.load()
        top = _reduce(builder, "smax", best)
        won, places = builder.icmp_signed("==", best, _splat(builder, top)), builder.add(offsets, _lanes(range(LANES)))
        earliest = _reduce(builder, "smin", builder.select(won, places, _splat(builder, count)))
        return builder.select(builder.icmp_signed(">", top, infinity), _INT32(-1), earliest)

    return types.int32(array, types.int64, types.int64, array.dtype), generate


@intrinsic
def first_largest_of_each(typing: Any, array: Any, start: Any, count: Any, infinity: Any, out: Any) -> Any:
    """The same for the LANES rows from row `start`, each of at most LANES floats, written from `out[start]`.

    The rows are transposed, so that each has a lane. Each is read as a whole vector, whose items must all exist.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        values, start, count, infinity, results = arguments
        address, vectors, half = _address(context, builder, array, values, builder.mul(start, count)), [], LANES // 2
        for _ in range(LANES):
            _prefetch(builder, address, 4096)
            vectors.append(_load(builder, address, infinity.type, LANES))
            address = builder.gep(address, [count])
        zips = [_lanes(low + lane // 2 + lane % 2 * LANES for lane in range(LANES)) for low in (0, half)]
        for _ in range(half.bit_length()):  # Four rounds of interleaving transpose 16 vectors.
            vectors = [builder.shuffle_vector(vectors[i], vectors[i + half], way) for i in range(half) for way in zips]
        leaders = _Leaders(builder, infinity, vectors[0])
        for column in range(1, LANES):
            with builder.if_then(builder.icmp_signed("<", _INT64(column), count)):
                leaders.meet(vectors[column], _INT32(column))
        best, places = leaders.load()
        places = builder.select(builder.icmp_signed(">", best, _splat(builder, infinity)), _lanes([-1] * LANES), places)
        places = builder.trunc(places, ir.VectorType(context.get_data_type(out.dtype), LANES))
        target = builder.bitcast(_address(context, builder, out, results, start), places.type.as_pointer())
        builder.store(places, target, align=1)

    return types.void(array, types.int64, types.int64, array.dtype, out), generate


@intrinsic
def word_at(typing: Any, data: Any, start: Any) -> Any:
    """The eight bytes from `data[start]`, aligned or not."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, data, *arguments)
        return builder.load(builder.bitcast(address, _INT64.as_pointer()), align=1)

    return types.uint64(data, types.int64), generate


@intrinsic
def add_shares(
    typing: Any, cells: Any, data: Any, start: Any, code: Any, low: Any, size: Any, stride: Any, penalty: Any
) -> Any:
    """For BLOCK integers from byte `start`: add `(value - low) * stride` to their cells, or else `penalty`.

    The penalty is for a value outside the `size` values from `low`. `code` is the integers' size in bytes,
    negative if they are signed, or 0 for booleans. Those of one or two bytes are compared in 32 bits.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        first_cell = _address(context, builder, cells, arguments[0], _INT64(0))
        first_byte = _address(context, builder, data, *arguments[1:3])
        vector = ir.VectorType(_INT32, LANES)
        stride, penalty = (_splat(builder, builder.trunc(number, _INT32)) for number in arguments[6:])
        end = builder.append_basic_block()
        switch = builder.switch(arguments[3], end)
        for case in (0, 1, -1, 2, -2, 4, -4, 8, -8):
            builder.position_at_end(block := builder.append_basic_block())
            switch.add_case(case, block)
            width = max(abs(case), 1)
            wide = ir.VectorType(_INT32 if width < 4 else _INT64, LANES)
            low, size = (_splat(builder, builder.trunc(number, wide.element)) for number in arguments[4:6])
            with cgutils.for_range_slice(builder, _INT64(0), _INT64(BLOCK), _INT64(LANES)) as (row, _):
                address = builder.gep(first_byte, [builder.mul(row, _INT64(width))])
                for line in range(0, LANES * width, 64):
                    _prefetch(builder, address, 2 * BLOCK * width + line)
                values = _load(builder, address, ir.IntType(8 * width), LANES)
                if case == 0:  # Any byte but zero is true.
                    values = builder.icmp_unsigned("!=", values, values.type(None))
                offsets = builder.sub((builder.sext if case < 0 else builder.zext)(values, wide), low)
                inside = builder.icmp_unsigned("<", offsets, size)
                shares = builder.select(inside, builder.mul(builder.trunc(offsets, vector), stride), penalty)
                target = builder.bitcast(builder.gep(first_cell, [row]), vector.as_pointer())
                builder.store(builder.add(builder.load(target, align=4), shares), target, align=4)
            builder.branch(end)
        builder.position_at_end(end)

    return types.void(cells, data, *[types.int64] * 6), generate


@intrinsic
def copy_within(
    typing: Any, block: Any, start: Any, source: Any, size: Any, code: Any, narrow: Any, bounds: Any
) -> Any:
    """Copy `size` numbers from the address `source` to `block[start]`, and say whether all were valid.

    A valid number is from `bounds[0]` to `bounds[1]`, or is `bounds[2]`. If `narrow`, it is also whole, and is
    kept as int8. `code` is the numbers' size in bytes, negative for floats.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        target, (source, size, code, narrow, bounds) = _address(context, builder, block, *arguments[:2]), arguments[2:]
        valid = cgutils.alloca_once_value(builder, _BIT(0))
        end = builder.append_basic_block()
        switch = builder.switch(code, end)
        for case, item in {1: _BYTE, 2: _INT16, 4: _INT32, 8: _INT64, -4: ir.FloatType(), -8: ir.DoubleType()}.items():
            builder.position_at_end(branch := builder.append_basic_block())
            switch.add_case(case, branch)
            first, lanes = builder.inttoptr(source, item.as_pointer()), 64 // abs(case)
            convert = builder.sitofp if case < 0 else builder.trunc
            limits = [convert(bound, item) for bound in cgutils.unpack_tuple(builder, bounds, 3)]
            rest = builder.and_(size, _INT64(-lanes))  # Where the numbers start that do not fill a vector.
            with builder.if_else(narrow) as branches:
                for branch, kept_as in zip(branches, (_BYTE, item), strict=True):
                    with branch:
                        first_kept = builder.bitcast(target, kept_as.as_pointer())
                        copy = partial(_copy_loop, builder, first, first_kept, item, kept_as, limits)
                        builder.store(builder.and_(copy(_INT64(0), rest, lanes), copy(rest, size, 1)), valid)
            builder.branch(end)
        builder.position_at_end(end)
        return builder.load(valid)

    return types.boolean(block, *[types.int64] * 4, types.boolean, bounds), generate


def _copy_loop(
    builder: Any, source: Any, target: Any, item: Any, kept_as: Any, limits: Any, start: Any, stop: Any, lanes: int
) -> Any:
    low, high, also = (_splat(builder, limit, lanes) for limit in limits)
    kept_type = ir.VectorType(kept_as, lanes)
    valid = cgutils.alloca_once_value(builder, ir.VectorType(_BIT, lanes)([1] * lanes))
    with cgutils.for_range_slice(builder, start, stop, _INT64(lanes)) as (at, _):
        kept = values = _load(builder, builder.gep(source, [at]), item, lanes)
        if isinstance(item, ir.IntType):  # One unsigned comparison checks both ends, whatever the numbers' sign.
            within = builder.icmp_unsigned("<=", builder.sub(values, low), builder.sub(high, low))
            fine, kept = (
                builder.or_(within, builder.icmp_unsigned("==", values, also)),
                builder.trunc(values, kept_type),
            )
        else:
            within = builder.and_(builder.fcmp_ordered(">=", values, low), builder.fcmp_ordered("<=", values, high))
            fine = builder.or_(within, builder.fcmp_ordered("==", values, also))
            if kept_as != item:
                whole = builder.fptosi(builder.select(fine, values, low), ir.VectorType(_INT32, lanes))
                fine = builder.and_(fine, builder.fcmp_ordered("==", builder.sitofp(whole, values.type), values))
                kept = builder.trunc(whole, kept_type)
        builder.store(kept, builder.bitcast(builder.gep(target, [at]), kept_type.as_pointer()), align=1)
        builder.store(builder.and_(builder.load(valid), fine), valid)
    bits = ir.IntType(lanes)
    return builder.icmp_unsigned("==", builder.bitcast(builder.load(valid), bits), bits(-1))
