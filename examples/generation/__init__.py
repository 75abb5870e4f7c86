"""The parts of generate.py: a model that remembers what it has read, greedy search, and text."""
