"""`sw.kernel`: a user's function of coordinates, traced to a graph and lowered to the kernel IR."""
