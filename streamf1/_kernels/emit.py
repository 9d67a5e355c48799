"""Small pieces of LLVM code, from which the vector loops are built."""

from collections.abc import Iterable
from typing import Any

from llvmlite import ir
from numba.core import cgutils

LANES = 16
BIT, BYTE, INT16, INT32, INT64 = map(ir.IntType, (1, 8, 16, 32, 64))


def call(builder: Any, name: str, returns: Any, *arguments: Any) -> Any:
    """Call a function of LLVM's own by name."""
    signature = ir.FunctionType(returns, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def load(builder: Any, address: Any, item: Any, lanes: int) -> Any:
    """A vector of `lanes` items, aligned or not."""
    return builder.load(builder.bitcast(address, ir.VectorType(item, lanes).as_pointer()), align=1)


def splat(builder: Any, value: Any, lanes: int = LANES) -> Any:
    """A vector with this value in every lane."""
    vector = builder.insert_element(ir.VectorType(value.type, lanes)(None), value, INT32(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(INT32, lanes)(None))


def constants(numbers: Iterable[int]) -> Any:
    """A constant vector of 32-bit integers."""
    return ir.VectorType(INT32, LANES)(list(numbers))


def reduce(builder: Any, operation: str, vector: Any) -> Any:
    """One number from all lanes, by an operation such as "smax"."""
    item = vector.type.element
    return call(builder, f"llvm.vector.reduce.{operation}.v{LANES}{item}", item, vector)


def prefetch(builder: Any, address: Any, ahead: int = 0) -> None:
    """Start to load the memory `ahead` bytes past an address."""
    address = builder.gep(builder.bitcast(address, cgutils.voidptr_t), [INT64(ahead)])
    call(builder, "llvm.prefetch.p0", ir.VoidType(), address, INT32(0), INT32(3), INT32(1))


def address_of(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    """The address of `array[index]`."""
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [index])


def flat_array(context: Any, builder: Any, array_type: Any, data: Any, size: Any) -> Any:
    """A numba array of `size` items at the address `data`."""
    width = INT64(context.get_abi_sizeof(context.get_data_type(array_type.dtype)))
    array = context.make_array(array_type)(context, builder)
    context.populate_array(array, data=data, shape=[size], strides=[width], itemsize=width, meminfo=None)
    return array._getvalue()
