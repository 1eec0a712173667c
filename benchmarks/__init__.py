"""Benchmarks. Each checks its outputs, and prints ratios taken within one run."""
