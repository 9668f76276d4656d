import shutil

import pytest

from local import tiny
from newseval import notices


@pytest.fixture(autouse=True)
def _fresh_notices():
    notices._said.clear()


@pytest.fixture(scope="session")
def llama(tmp_path_factory):
    pytest.importorskip("torch")
    return tiny.build(tmp_path_factory.mktemp("llama"))


@pytest.fixture
def own_llama(llama, tmp_path):
    """A copy that the test may change."""
    return shutil.copytree(llama, tmp_path / "llama")
