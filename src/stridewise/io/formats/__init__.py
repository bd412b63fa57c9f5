"""A module for each file format, and what several share. `io.table` lists the formats."""
