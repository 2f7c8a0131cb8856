"""These tests run on the first usable card. Where there is none, numba's simulator plays one, on tiny shapes."""

import os
from contextlib import closing
from unittest.mock import patch

import numba
import pytest

from swarm_kernels.cuda import is_simulated, open_card, usable_cards


@pytest.fixture(scope="package")
def number():
    with patch.dict(os.environ, {} if usable_cards() else {"NUMBA_ENABLE_CUDASIM": "1"}):
        numba.config.reload_config()
        assert usable_cards(), "these tests need the extra `cuda`"
        yield usable_cards()[0]


@pytest.fixture
def real(number):
    if is_simulated():
        pytest.skip("needs a card")


@pytest.fixture(scope="package")
def card(number, swarm_home):
    return open_card(number, swarm_home / "cache" / "kernels")


@pytest.fixture
def backend(card):
    from swarm_kernels.cuda.backend import CudaBackend

    with closing(CudaBackend(card)) as backend:
        yield backend
