"""The default encoder, DINOv2-small, made without torch from its published checkpoint."""
