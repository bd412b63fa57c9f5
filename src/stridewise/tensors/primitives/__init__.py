"""The primitives by family. Each keeps its shape rule, reference and kernel together."""
