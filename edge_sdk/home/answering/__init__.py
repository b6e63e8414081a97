"""From what the store holds to a classifier that is ready in memory."""
