import os

import pytest

os.environ["CI"] = "true"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("INGOT_CC_SECONDS", "900")  # a busy machine is no failure


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the tests marked `full`")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--full") and "full" not in config.getoption("markexpr"):
        for item in items:
            if item.get_closest_marker("full"):
                item.add_marker(pytest.mark.skip(reason="slow, or needs downloads: use --full"))


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keeps the tests out of the user's cache, unless INGOT_CACHE_DIR names one for them."""
    os.environ.setdefault("INGOT_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
