"""Comparing floats of any format by their bits, and finding the largest, as portable LLVM."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from streamf1._kernels import emit
from streamf1._kernels.emit import INT32, INT64, LANES


def _order(builder: Any, bits: Any, infinity: Any, largest: Any) -> Any:
    magnitude = builder.and_(bits, largest)
    signed = builder.select(builder.icmp_signed("<", bits, bits.type(None)), builder.neg(magnitude), magnitude)
    return builder.select(builder.icmp_signed(">", magnitude, infinity), largest, signed)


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
        self._builder, self._infinity = builder, emit.splat(builder, infinity)
        self._largest = emit.splat(builder, infinity.type(2 ** (infinity.type.width - 1) - 1))
        self._best = cgutils.alloca_once_value(builder, _order(builder, first, self._infinity, self._largest))
        self._offsets = cgutils.alloca_once_value(builder, ir.VectorType(INT32, LANES)(None))

    def meet(self, bits: Any, offset: Any) -> None:
        builder, (best, offsets) = self._builder, self.load()
        keys = _order(builder, bits, self._infinity, self._largest)
        better = builder.icmp_signed(">", keys, best)
        builder.store(builder.select(better, keys, best), self._best)
        builder.store(builder.select(better, emit.splat(builder, offset), offsets), self._offsets)

    def load(self) -> tuple[Any, Any]:
        return self._builder.load(self._best), self._builder.load(self._offsets)


@intrinsic
def first_largest(typing: Any, array: Any, start: Any, count: Any, infinity: Any) -> Any:
    """Where the first largest of the `count` floats from `array[start]` is, or -1 if any is NaN.

    `count` is at least LANES. Each lane finds its own best; of those that hold the best of all, the earliest wins.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values, start, count, infinity = arguments
        first, count = emit.address_of(context, builder, array, values, start), builder.trunc(count, INT32)

        def bits_at(offset: Any) -> Any:
            emit.prefetch(builder, address := builder.gep(first, [offset]), 4096)
            return emit.load(builder, address, infinity.type, LANES)

        leaders = _Leaders(builder, infinity, bits_at(INT32(0)))
        last = builder.sub(count, INT32(LANES))  # The last vector overlaps the one before it.
        with cgutils.for_range_slice(builder, INT32(LANES), last, INT32(LANES), INT32) as (offset, _):
            leaders.meet(bits_at(offset), offset)
        leaders.meet(bits_at(last), last)
        best, offsets = leaders.load()
        top = emit.reduce(builder, "smax", best)
        won = builder.icmp_signed("==", best, emit.splat(builder, top))
        places = builder.add(offsets, emit.constants(range(LANES)))
        earliest = emit.reduce(builder, "smin", builder.select(won, places, emit.splat(builder, count)))
        return builder.select(builder.icmp_signed(">", top, infinity), INT32(-1), earliest)

    return types.int32(array, types.int64, types.int64, array.dtype), generate


@intrinsic
def first_largest_of_each(typing: Any, array: Any, start: Any, count: Any, infinity: Any, out: Any) -> Any:
    """The same for the LANES rows from row `start`, each of at most LANES floats, written from `out[start]`.

    The rows are transposed, so that each has a lane. Each is read as a whole vector, whose items must all exist.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        values, start, count, infinity, results = arguments
        address = emit.address_of(context, builder, array, values, builder.mul(start, count))
        vectors = []
        for _ in range(LANES):
            emit.prefetch(builder, address, 4096)
            vectors.append(emit.load(builder, address, infinity.type, LANES))
            address = builder.gep(address, [count])
        for bit in (8, 4, 2, 1):  # To transpose is to swap each bit of a vector's number with that of a lane's.
            low = [lane - bit + LANES if lane & bit else lane for lane in range(LANES)]
            ways = {0: emit.constants(low), bit: emit.constants(lane + bit for lane in low)}
            vectors = [builder.shuffle_vector(vectors[i & ~bit], vectors[i | bit], ways[i & bit]) for i in range(LANES)]
        leaders = _Leaders(builder, infinity, vectors[0])
        for column in range(1, LANES):
            with builder.if_then(builder.icmp_signed("<", INT64(column), count)):
                leaders.meet(vectors[column], INT32(column))
        best, places = leaders.load()
        has_nan = builder.icmp_signed(">", best, emit.splat(builder, infinity))
        places = builder.select(has_nan, emit.constants([-1] * LANES), places)
        places = builder.trunc(places, ir.VectorType(context.get_data_type(out.dtype), LANES))
        target = builder.bitcast(emit.address_of(context, builder, out, results, start), places.type.as_pointer())
        builder.store(places, target, align=1)

    return types.void(array, types.int64, types.int64, array.dtype, out), generate
