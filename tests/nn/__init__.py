"""Tests of `sw.nn` and `F`."""
