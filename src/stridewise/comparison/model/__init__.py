"""Checking a port against its model, a stretch of the graph at a time."""
