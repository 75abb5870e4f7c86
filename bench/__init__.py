"""Benchmarks of Ingot beside ONNX Runtime and OpenVINO. Run `python -m bench --help`."""
