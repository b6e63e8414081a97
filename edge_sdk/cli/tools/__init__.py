"""The commands that measure a device, and advise on it."""
