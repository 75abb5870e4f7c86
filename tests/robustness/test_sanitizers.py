"""More than CI runs under the sanitizers: ThreadSanitizer, and all the tests of kernels."""

import os
import subprocess
import sys

import pytest

from conftest import FENCED
from support import ROOT

pytestmark = pytest.mark.full


def sanitize(*arguments):
    environment = os.environ | {"PYTHON": sys.executable}
    subprocess.run([ROOT / ".ci/sanitize", *arguments], env=environment, check=True)


def test_the_runtime_has_no_data_race():
    sanitize("thread")


def test_kernels_stay_within_their_memory():
    sanitize("address", *(path for path in ROOT.glob("tests/*/*.py") if FENCED.match(path.stem)))
