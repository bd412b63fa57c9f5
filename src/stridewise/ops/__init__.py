"""Public functions, one file to a chapter of the Array API standard."""
