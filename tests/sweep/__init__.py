"""Small seeded networks, as the usual exporters and ONNX Runtime's tools write them."""
