"""The mathematics that turns vectors into answers. It does no I/O."""
