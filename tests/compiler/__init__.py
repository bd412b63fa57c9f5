"""Tests of `sw.compile`. The oracle is eager execution, or NumPy."""
