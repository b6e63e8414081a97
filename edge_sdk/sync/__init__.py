"""Keeping a home in step with its fleet."""
