"""Merges what devices learn, and publishes it to the fleet."""
