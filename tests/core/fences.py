"""Arrays that lie against a page which no one may touch, so that a read or write past their end crashes."""

import ctypes
import mmap
from types import ModuleType

import numpy as np

NO_ACCESS = 0
LIBC = ctypes.CDLL(None, use_errno=True)


class Fence:
    """Puts a guard page directly "before" or "after" each array."""

    def __init__(self, side):
        self.side = side
        self.numpy = ModuleType("numpy")  # A stand-in whose new arrays are fenced.
        vars(self.numpy).update(vars(np), zeros=self.zeros, empty=self.zeros)

    def __call__(self, array):
        if array is None:
            return None
        copy = self.zeros(array.shape, array.dtype)
        copy[...] = array
        return copy

    def zeros(self, shape, dtype=float):
        nbytes, page = int(np.prod(shape)) * np.dtype(dtype).itemsize, mmap.PAGESIZE
        inner = -(-nbytes // page) * page
        memory = np.frombuffer(mmap.mmap(-1, page + inner + page), np.uint8)
        for guard in (memory[:page], memory[-page:]):
            assert LIBC.mprotect(ctypes.c_void_p(guard.ctypes.data), ctypes.c_size_t(page), NO_ACCESS) == 0
        start = page if self.side == "before" else page + inner - nbytes
        return memory[start : start + nbytes].view(dtype).reshape(shape)
