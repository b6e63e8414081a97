"""What devices send to their fleet, and keep as its backup."""
