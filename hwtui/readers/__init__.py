"""Saved sessions and other tools' logs, read into a session."""
