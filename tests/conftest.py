import numpy as np
import pytest

import simkern
from simkern import _isa

pytest.register_assert_rewrite("tests.oracle", "tests.sinks")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def _restore_isa():
    before = simkern.info()["isa"]
    yield
    _isa.use(before)


@pytest.fixture(params=simkern.info()["isas"])
def isa(request, _restore_isa):
    """Run the test once on each instruction set that this CPU has."""
    _isa.use(request.param)
    return request.param


@pytest.fixture
def each_isa(_restore_isa):
    """``for _ in each_isa():`` switches inside a test, so that one oracle serves them all."""

    def switch():
        for name in simkern.info()["isas"]:
            print("instruction set:", name)  # shown if the test fails
            _isa.use(name)
            yield name

    return switch
