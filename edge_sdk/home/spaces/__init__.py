"""A home's encoders, the space that it works in, and moving to another."""
