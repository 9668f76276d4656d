import gc
import os
import signal

import pytest
from hypothesis import HealthCheck, settings

from browsing import browser, visit
from newsroom import Newsroom
from support import REPO, Server

__all__ = ["browser", "visit"]

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# A background job starts with SIGINT ignored, and so would the scripts that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Once torch is loaded, a full sweep takes longer than most tests.
gc.set_threshold(50_000)


@pytest.fixture(autouse=True)
def _no_waiting_for_the_disk(monkeypatch):
    """Only a power cut would show the difference. A script in a process of its own still waits."""
    monkeypatch.setattr(os, "fsync", os.fstat)


@pytest.fixture(autouse=True)
def _no_real_keys(monkeypatch):
    """A developer's own keys and endpoints must never reach a test."""
    for name in list(os.environ):
        if name.endswith(("_API_KEY", "_BASE_URL")) or name.startswith(("OPENAI_", "AZURE_OPENAI_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("PYTHON_DOTENV_DISABLED", "1")


@pytest.fixture(scope="session")
def shared():
    """The folder beside the clone that holds `data/` (the publishers' files) and `cases/`."""
    folder = REPO.parent / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("the publishers' data is not in ../shared/data")
    return folder


@pytest.fixture
def server():
    """A chat server on loopback. Set `server.reply` to script it."""
    with Server() as running:
        yield running


@pytest.fixture
def room(tmp_path, server):
    """A root folder for NewsBench runs, with a scripted model and judge."""
    return Newsroom(tmp_path, server)
