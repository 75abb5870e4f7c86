"""What earlier releases promised: model files that must still run, and the public surface."""

from pathlib import Path

FOLDER = Path(__file__).parent
