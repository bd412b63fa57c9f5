"""What tensors mean: layouts, dtypes, views, indexing, writes and sharing."""
