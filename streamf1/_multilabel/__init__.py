"""Any number of labels a row."""

from typing import TYPE_CHECKING

from streamf1._lock import on_first_use

if TYPE_CHECKING:
    from streamf1._multilabel import kernels as kernels

__getattr__ = on_first_use(__name__, ["kernels"])
