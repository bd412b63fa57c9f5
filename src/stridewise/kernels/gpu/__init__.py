"""Schedules for GPUs. The arithmetic and the planners are those of the folder above."""
