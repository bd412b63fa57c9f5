"""The contraction on a matrix unit, such as Intel's AMX.

The unit is about as fast from the second-level cache as from the first, so a tile is summed over
its whole depth. A task keeps one factor in that cache, and lets the other pass by.
"""
