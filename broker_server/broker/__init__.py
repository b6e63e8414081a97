"""The brokers that a server works with: its own, or somebody else's."""
