"""What the operator does to a fleet, and is told about it."""
