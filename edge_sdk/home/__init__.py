"""What a home does with its store: teaching, edits, packs and settings. It has no network."""
