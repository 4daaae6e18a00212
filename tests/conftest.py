import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["DGLSAMP_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def data():
    """The folder of public graphs."""
    if not os.environ.get("DGLSAMP_DATA"):
        pytest.skip("DGLSAMP_DATA does not name a folder of public graphs")
    return Path(os.environ["DGLSAMP_DATA"])
