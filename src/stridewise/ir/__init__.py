"""The kernel IR, its builder, and the arithmetic written in it."""
