"""An epoch's time divided by the bare loop's. The target is 1.4 from 3,000 rows a batch, and 2 below that."""

import pytest

from bench.grid import INPUTS, grid


@pytest.mark.parametrize("name", INPUTS)
def test_epochs(table, name):
    table(grid(name))
