"""What to send and when, and what to make of the answer. No socket and no clock."""
