"""The database as a file: opening it, checking it, and keeping it safe in a fork."""
