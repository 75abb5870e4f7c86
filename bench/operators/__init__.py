"""Every supported operator beside ONNX Runtime. Run `python -m bench.operators --help`."""
