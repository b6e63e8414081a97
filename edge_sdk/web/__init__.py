"""`edge-sdk serve`: the HTTP API, and the page on which anyone can teach."""
