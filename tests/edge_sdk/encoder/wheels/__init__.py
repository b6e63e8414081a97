"""Checks that each need another onnxruntime install. `.ci/providers` makes those and runs them."""
