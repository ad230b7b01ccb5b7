import os
import signal

# Before the numerical libraries load: tests run side by side, as jobs do.
os.environ.update(OMP_NUM_THREADS="1", MKL_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import pytest
from hypothesis import settings

from helpers import prepared_store
from reconbench.data import synthetic

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """The end-to-end tests take as long as all the others, so they start first."""
    items.sort(key=lambda item: item.path.name != "test_workflow.py")


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("RECONBENCH_CACHE", str(tmp_path / "cache"))


@pytest.fixture(autouse=True)
def signal_handlers():
    """Restore the handlers that a job run in this process replaces."""
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    yield
    for number, handler in handlers.items():
        signal.signal(number, handler)


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    """Three unlike training shapes, one for validation and one for testing."""
    entries = {entry.id: entry for entry in synthetic.catalogue()}
    splits = {"cabinet-0": "train", "lamp-1": "train", "sofa-2": "train"}
    splits |= {"chair-0": "validation", "table-0": "test"}
    meshes = {name: (synthetic.load(entries[name]), split) for name, split in splits.items()}
    return prepared_store(tmp_path_factory.mktemp("store"), meshes)
