"""Measuring and examining a device."""
