"""The registry, the loader and the thread pool under ThreadSanitizer."""

import subprocess

import pytest

from support import ROOT

SUITES = ["test_registry", "test_model_file", "test_custom_steps", "test_threads"]


@pytest.mark.full
def test_the_runtime_has_no_data_race():
    build = ROOT / "build-tsan"
    options = ["INGOT_TESTS=ON", "INGOT_PYTHON=OFF", "CMAKE_C_FLAGS=-fsanitize=thread -g1 -O1"]
    configure = [f"-D{option}" for option in [*options, "CMAKE_BUILD_TYPE=None"]]
    subprocess.run(["cmake", "-S", ROOT, "-B", build, *configure], check=True)
    subprocess.run(["cmake", "--build", build, "--target", *SUITES], check=True)
    for suite in SUITES:
        subprocess.run([build / suite], cwd=ROOT, check=True)
