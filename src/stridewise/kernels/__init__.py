"""Kernel generators, one family to a file, each with the planner that launches it."""
