"""Each family of kernels under the checked build, at sizes on both sides of its thresholds.

Sizes come from the planners' own constants, so they follow a retuning. Every kernel costs a
compilation, so only `--full-sweep` runs all dtypes with all processors' schedules.
"""
