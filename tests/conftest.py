import os
import re
import shutil

import pytest

os.environ["CI"] = "true"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("INGOT_CC_SECONDS", "900")  # a busy machine is no failure

# The tests of kernels, as opposed to those of the interfaces round them.
FENCED = re.compile(
    r"test_(16_bits|attention|casts|conformance|control_flow|differential|fusion|gears"
    r"|kernel_families|linear|passes|pool|quantized|recurrent|small_weights|thin_layers|winograd"
    r"|(irregular|microsoft|ml|network|tensor)_operators)$"
)


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the tests marked `full`")
    parser.addoption(
        "--fences", action="store_true", help="repeat runs as tests/support/fences.py says"
    )


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--full") and "full" not in config.getoption("markexpr"):
        for item in items:
            if item.get_closest_marker("full"):
                item.add_marker(pytest.mark.skip(reason="slow, or needs downloads: use --full"))
    if "needs" not in config.getoption("markexpr"):
        for item in items:
            programs = [program for mark in item.iter_markers("needs") for program in mark.args]
            if missing := [program for program in programs if not shutil.which(program)]:
                item.add_marker(pytest.mark.skip(reason=f"needs {', '.join(missing)}"))


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keeps the tests out of the user's cache, unless INGOT_CACHE_DIR names one for them."""
    os.environ.setdefault("INGOT_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(scope="module", autouse=True)
def with_fences(request):
    with pytest.MonkeyPatch.context() as patch:
        if request.config.getoption("--fences") and FENCED.match(request.path.stem):
            from support import fences

            fences.install(patch)
        yield
