"""Why two tensors differ: one file for each family of causes, behind the tables in `search`."""
