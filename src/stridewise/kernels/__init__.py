"""How to compute: schedules, and the table in `lowering.py` that picks one for each operation."""
