import zlib
from itertools import groupby

import numpy as np
import pytest

import simkern
from simkern import _isa

pytest.register_assert_rewrite("tests.bounds", "tests.oracle", "tests.sinks")


def pytest_addoption(parser):
    parser.addoption("--one-in", type=int, default=1, help="run this share of each test's cases")


def pytest_collection_modifyitems(config, items):
    """Emulators are too slow for every case, but can take some of each test."""
    if (step := config.getoption("one_in")) > 1:
        items[:] = [
            case
            for _, cases in groupby(items, lambda item: item.function)
            for case in sorted(cases, key=lambda item: zlib.crc32(item.name.encode()))[::step]
        ]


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
