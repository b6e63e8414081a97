"""From a backbone's name and a checkpoint to a checked encoder file."""
