"""Test cases that other projects publish."""
