"""Vector loops over columns whose type is known only as they run, as portable LLVM."""

from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from streamf1._kernels import emit
from streamf1._kernels.emit import BIT, BYTE, INT16, INT32, INT64, LANES

BLOCK = 128


@intrinsic
def add_shares(typing: Any, cells: Any, source: Any, code: Any, low: Any, size: Any, stride: Any, penalty: Any) -> Any:
    """For BLOCK integers at the address `source`: add `(value - low) * stride` to their cells, or else `penalty`.

    The penalty is for a value outside the `size` values from `low`. `code` is the integers' size in bytes,
    negative if they are signed, or 0 for booleans. Those of one or two bytes are compared in 32 bits.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        first_cell = emit.address_of(context, builder, cells, arguments[0], INT64(0))
        first_byte = builder.inttoptr(arguments[1], BYTE.as_pointer())
        vector = ir.VectorType(INT32, LANES)
        stride, penalty = (emit.splat(builder, builder.trunc(number, INT32)) for number in arguments[5:])
        end = builder.append_basic_block()
        switch = builder.switch(arguments[2], end)
        for case in (0, 1, -1, 2, -2, 4, -4, 8, -8):
            builder.position_at_end(block := builder.append_basic_block())
            switch.add_case(case, block)
            width = max(abs(case), 1)
            wide = ir.VectorType(INT32 if width < 4 else INT64, LANES)
            low, size = (emit.splat(builder, builder.trunc(number, wide.element)) for number in arguments[3:5])
            with cgutils.for_range_slice(builder, INT64(0), INT64(BLOCK), INT64(LANES)) as (row, _):
                address = builder.gep(first_byte, [builder.mul(row, INT64(width))])
                for line in range(0, LANES * width, 64):
                    emit.prefetch(builder, address, 2 * BLOCK * width + line)
                values = emit.load(builder, address, ir.IntType(8 * width), LANES)
                if case == 0:  # Any byte but zero is true.
                    values = builder.icmp_unsigned("!=", values, values.type(None))
                offsets = builder.sub((builder.sext if case < 0 else builder.zext)(values, wide), low)
                inside = builder.icmp_unsigned("<", offsets, size)
                shares = builder.select(inside, builder.mul(builder.trunc(offsets, vector), stride), penalty)
                target = builder.bitcast(builder.gep(first_cell, [row]), vector.as_pointer())
                builder.store(builder.add(builder.load(target, align=4), shares), target, align=4)
            builder.branch(end)
        builder.position_at_end(end)

    return types.void(cells, *[types.int64] * 6), generate


@intrinsic
def copy_within(
    typing: Any, block: Any, start: Any, source: Any, size: Any, code: Any, narrow: Any, bounds: Any
) -> Any:
    """Copy `size` numbers from the address `source` to `block[start]`, and say whether all were valid.

    A valid number is from `bounds[0]` to `bounds[1]`, or is `bounds[2]`. If `narrow`, it is also whole, and is
    kept as int8. `code` is the numbers' size in bytes, negative for floats.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        target = emit.address_of(context, builder, block, *arguments[:2])
        source, size, code, narrow, bounds = arguments[2:]
        valid = cgutils.alloca_once_value(builder, BIT(0))
        end = builder.append_basic_block()
        switch = builder.switch(code, end)
        for case, item in {1: BYTE, 2: INT16, 4: INT32, 8: INT64, -4: ir.FloatType(), -8: ir.DoubleType()}.items():
            builder.position_at_end(branch := builder.append_basic_block())
            switch.add_case(case, branch)
            first, lanes = builder.inttoptr(source, item.as_pointer()), 64 // abs(case)
            convert = builder.sitofp if case < 0 else builder.trunc
            limits = [convert(bound, item) for bound in cgutils.unpack_tuple(builder, bounds, 3)]
            rest = builder.and_(size, INT64(-lanes))  # Where the numbers start that do not fill a vector.
            with builder.if_else(narrow) as branches:
                for branch, kept_as in zip(branches, (BYTE, item), strict=True):
                    with branch:
                        first_kept = builder.bitcast(target, kept_as.as_pointer())
                        copy = partial(_copy_loop, builder, first, first_kept, item, kept_as, limits)
                        builder.store(builder.and_(copy(INT64(0), rest, lanes), copy(rest, size, 1)), valid)
            builder.branch(end)
        builder.position_at_end(end)
        return builder.load(valid)

    return types.boolean(block, *[types.int64] * 4, types.boolean, bounds), generate


def _copy_loop(
    builder: Any, source: Any, target: Any, item: Any, kept_as: Any, limits: Any, start: Any, stop: Any, lanes: int
) -> Any:
    low, high, also = (emit.splat(builder, limit, lanes) for limit in limits)
    kept_type = ir.VectorType(kept_as, lanes)
    valid = cgutils.alloca_once_value(builder, ir.VectorType(BIT, lanes)([1] * lanes))
    with cgutils.for_range_slice(builder, start, stop, INT64(lanes)) as (at, _):
        kept = values = emit.load(builder, builder.gep(source, [at]), item, lanes)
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
                whole = builder.fptosi(builder.select(fine, values, low), ir.VectorType(INT32, lanes))
                fine = builder.and_(fine, builder.fcmp_ordered("==", builder.sitofp(whole, values.type), values))
                kept = builder.trunc(whole, kept_type)
        builder.store(kept, builder.bitcast(builder.gep(target, [at]), kept_type.as_pointer()), align=1)
        builder.store(builder.and_(builder.load(valid), fine), valid)
    bits = ir.IntType(lanes)
    return builder.icmp_unsigned("==", builder.bitcast(builder.load(valid), bits), bits(-1))
