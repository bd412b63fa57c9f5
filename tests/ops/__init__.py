"""Public functions that move, order and draw elements."""
