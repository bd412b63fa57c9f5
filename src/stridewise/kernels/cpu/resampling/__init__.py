"""Resampling on a CPU, with vectors along the channels of `pixels`, or else along `lines`."""
