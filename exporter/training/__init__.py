"""Episodic training of an encoder on a folder-per-class set of images."""
