"""The fleet's plan, and the encoder files that it names."""
