"""Learn classes from a few images on a device, and share them with a fleet."""
