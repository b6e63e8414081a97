"""Alembic revisions of the merge database."""
