"""Explaining tensors to people: as text, HTML and plots, and by how two of them differ."""
