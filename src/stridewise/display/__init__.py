"""Showing a tensor to people: as text, as HTML, and as sheets of pictures."""
