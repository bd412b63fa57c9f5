"""What to compute: operations on operands, and the plans that hold them. No schedule is here."""
