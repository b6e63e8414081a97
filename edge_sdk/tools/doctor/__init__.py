"""Checks of the home, the install, the hardware and the link, each with its repair."""
