"""The link to a broker: URLs, TLS, the client, and saying why it failed."""
