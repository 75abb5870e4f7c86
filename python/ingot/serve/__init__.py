"""Serves a model over the Open Inference Protocol. It needs `ingot-engine[serve]`.

`python -m ingot.serve MODEL` is the command, and `ingot.serve.ray` deploys on Ray Serve.
"""
