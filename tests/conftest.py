import gc
import multiprocessing
import os

import pytest

# These libraries' idle threads spin, which takes the cores from pytest's other workers.
os.environ.update(OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")


def pytest_configure(config):
    config.addinivalue_line("markers", "needs_fork: the test forks, so it is skipped where there is no fork")


@pytest.fixture(autouse=True, scope="module")
def earlier_objects_frozen():
    """Else each full garbage collection would search all the libraries that the tests have imported."""
    gc.collect()
    gc.freeze()


@pytest.fixture
def whole_from(monkeypatch):
    """Sets the sizes from which a trace keeps an array whole, and gathers Values into one."""
    from autograd.arrays.traced import nodes

    def choose(short, long):
        monkeypatch.setattr(nodes, "SHORT", short)
        monkeypatch.setattr(nodes, "LONG", long)

    return choose


def pytest_collection_modifyitems(items):
    absent = "fork" not in multiprocessing.get_all_start_methods()
    for item in items:
        if item.get_closest_marker("needs_fork"):
            item.add_marker(pytest.mark.skipif(absent, reason="this system has no fork"))
            item.add_marker(pytest.mark.filterwarnings("ignore:.*fork"))  # Python warns if threads exist
