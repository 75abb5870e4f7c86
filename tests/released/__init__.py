"""What earlier releases promised: model files that must still run, and the public surface."""

from pathlib import Path

from . import kernels, models, operators

FOLDER = Path(__file__).parent
KEPT = models.KEPT | kernels.KEPT | operators.KEPT
