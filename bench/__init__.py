"""Benchmarks of Ingot beside ONNX Runtime and OpenVINO. Run `python -m bench --help`."""

import os

# Before NumPy loads, or its own threads would inflate the bandwidth measured for one thread.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
