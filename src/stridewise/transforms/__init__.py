"""Functions that take functions: gradients, compilation, and debugging switches."""
