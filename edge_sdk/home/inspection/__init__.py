"""Teaching a home what good items look like, and asking it."""
