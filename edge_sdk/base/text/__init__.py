"""Text files that people write and open."""
