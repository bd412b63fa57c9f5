"""Errors, dtypes, layouts and stride arithmetic. No memory and no code generation."""
