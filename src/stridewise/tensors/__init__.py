"""`Tensor`, the primitives, and the one point that dispatches them."""
