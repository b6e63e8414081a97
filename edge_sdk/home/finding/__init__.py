"""Teaching a home where objects are, and asking it."""
