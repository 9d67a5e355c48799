"""Scores in bins: ROC-AUC, average precision and the choice of a threshold."""

from typing import TYPE_CHECKING

from streamf1._lock import on_first_use

if TYPE_CHECKING:
    from streamf1._thresholds import kernels as kernels

__getattr__ = on_first_use(__name__, ["kernels"])
