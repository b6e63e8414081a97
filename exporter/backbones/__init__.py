"""The networks that encoders are made from. `exporter.building.loading` picks one by name."""
