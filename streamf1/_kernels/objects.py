"""A Python tuple of numpy arrays, read from inside a kernel that holds the GIL.

The fields of an array are those of `PyArrayObject` in numpy's C API. Every compiled extension has their places
built in, so numpy keeps them, even across its major versions. Only this file knows them, and a test in
test_kernels.py checks each against numpy's own attributes.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import NativeValue, intrinsic, models, register_model, unbox

from streamf1._kernels.emit import INT32, INT64

_HEAD = object.__basicsize__  # Every object starts with this many bytes, of which the last eight point to its type.
TYPE, DATA, AXES, SHAPE, DTYPE, FLAGS = (_HEAD + 8 * field for field in (-1, 0, 1, 2, 5, 6))
C_CONTIGUOUS = 1


class _PythonTuple(types.Opaque):  # type: ignore[misc]
    pass


python_tuple = _PythonTuple("python_tuple")
register_model(_PythonTuple)(models.OpaqueModel)
unbox(_PythonTuple)(lambda kind, value, unboxing: NativeValue(value))


def _field(builder: Any, address: Any, offset: int, kind: Any = INT64) -> Any:
    return builder.load(builder.bitcast(builder.gep(address, [INT64(offset)]), kind.as_pointer()))


@intrinsic
def tuple_size(typing: Any, items: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.get_python_api(builder).tuple_size(arguments[0])

    return types.int64(items), generate


@intrinsic
def array_fields(typing: Any, items: Any, index: Any, array_type: Any, dtype: Any) -> Any:
    """The address of an item's data, its number of axes, and the address of its shape.

    All are 0 unless it is a contiguous array whose type and dtype have these ids.
    """
    returns = types.UniTuple(types.int64, 3)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        python = context.get_python_api(builder)
        getter = ir.FunctionType(python.pyobj, [python.pyobj, INT64])
        item = builder.call(cgutils.get_or_insert_function(builder.module, getter, "PyTuple_GetItem"), arguments[:2])
        result = cgutils.alloca_once_value(builder, context.get_constant_null(returns))
        with builder.if_then(builder.icmp_unsigned("==", _field(builder, item, TYPE), arguments[2])):
            is_contiguous = builder.and_(_field(builder, item, FLAGS, INT32), INT32(C_CONTIGUOUS))
            has_dtype = builder.icmp_unsigned("==", _field(builder, item, DTYPE), arguments[3])
            with builder.if_then(builder.and_(has_dtype, cgutils.is_true(builder, is_contiguous))):
                axes = builder.sext(_field(builder, item, AXES, INT32), INT64)
                fields = _field(builder, item, DATA), axes, _field(builder, item, SHAPE)
                builder.store(context.make_tuple(builder, returns, fields), result)
        return builder.load(result)

    return returns(items, types.int64, types.int64, types.int64), generate


@intrinsic
def length_at(typing: Any, shape: Any, axis: Any) -> Any:
    """The length of one axis, from the address of a shape."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(builder.gep(builder.inttoptr(arguments[0], INT64.as_pointer()), [arguments[1]]))

    return types.int64(types.int64, types.int64), generate
