"""The networks that encoders are made from. `exporter.loading` picks one by name."""
