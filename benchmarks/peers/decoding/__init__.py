"""A language model in each library. A call decodes some tokens, one by one, after a prompt."""
