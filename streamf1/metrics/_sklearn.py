"""Calls into scikit-learn, which takes over a second to import and so is loaded only when it is needed."""

import functools
import importlib.util
import inspect
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any, TypeVar, cast

from streamf1._extras import require
from streamf1._types import Array

Function = TypeVar("Function", bound=Callable[..., Any])


class UnusualError(ValueError):
    """This call is rare or invalid, so scikit-learn answers it.

    `grouped` is y_true, y_pred and sample_weight with equal rows added up, where those give the same answer.
    """

    def __init__(self, grouped: tuple[Array, Array, Array] | None = None) -> None:
        self.grouped = grouped


def expect(is_usual: Any) -> None:
    """Hand the call to scikit-learn unless this holds."""
    if not is_usual:
        raise UnusualError


def metrics() -> ModuleType:
    return require("sklearn.metrics", "sklearn")


@functools.cache
def originals() -> dict[str, Any]:
    """scikit-learn's own functions, from the module that defines them: a program may put ours in `sklearn.metrics`."""
    return dict(vars(require("sklearn.metrics._classification", "sklearn")))


def warn_undefined(name: str, missing: str, average: str | None, divisor: Array) -> None:
    """Have scikit-learn warn of a zero in `divisor`. No public function does, short of counting rows again."""
    originals()["_prf_divide"](divisor, divisor, name, missing, average, (name,))


def drop_in(ours: Function) -> Function:
    """Make `ours` a replacement for scikit-learn's function of that name, which answers whatever ours refuses."""

    @functools.wraps(ours)
    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            return ours(*args, **kwargs)
        except (ArithmeticError, LookupError, TypeError, ValueError) as error:
            if isinstance(error, UnusualError) and error.grouped:
                true, pred, weights = error.grouped
                options = {name: value for name, value in kwargs.items() if name not in names[:2]}
                args, kwargs = (true, pred), options | {"sample_weight": weights}
        return originals()[ours.__name__](*args, **kwargs)

    parameters = inspect.signature(ours).parameters
    names = list(parameters)
    unannotated = [parameter.replace(annotation=parameter.empty) for parameter in parameters.values()]
    call.__signature__ = inspect.Signature(unannotated)  # type: ignore[attr-defined]
    return cast(Function, call)


# If scikit-learn is missing, say so now. If it is loaded, take its functions before a program replaces them.
if "sklearn.metrics" in sys.modules or not importlib.util.find_spec("sklearn"):
    originals()
