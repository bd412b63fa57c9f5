"""Tests of `sw.optim`."""
