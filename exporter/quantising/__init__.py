"""Smaller copies of an encoder, in the same space."""
