"""Tensors on a device, for the tests of what counts there."""

import contextlib

import pytest
import torch

FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")


def on(device, value):
    """The value with every tensor in it moved."""
    if isinstance(value, list | tuple):
        return type(value)(on(device, item) for item in value)
    if isinstance(value, dict):
        return {name: on(device, item) for name, item in value.items()}
    return value.to(device) if torch.is_tensor(value) else value


@contextlib.contextmanager
def never_waiting():
    """Within it, torch raises for a call that waits for the GPU."""
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")
