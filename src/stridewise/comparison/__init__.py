"""Whether two tensors, or two dumps of them, match: by how much they differ, and why."""
