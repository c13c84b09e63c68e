"""Sampling, batching, synthetic datasets and archives. Nothing here needs GOOD."""
