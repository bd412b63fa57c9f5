"""A little of all that depends on the processor or the system, short enough to run emulated."""
