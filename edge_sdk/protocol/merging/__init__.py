"""How items add up to prototypes. Devices and the server must get the same result."""
