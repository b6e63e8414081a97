"""What devices and the server agree on: formats, topics and the merge rule."""
