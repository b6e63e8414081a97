"""Plumbing that knows nothing of this product's ideas."""
