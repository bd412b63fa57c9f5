"""The passes from a traced graph to launches, in the order that `pipeline` runs them."""
