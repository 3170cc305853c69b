"""A session as text for people and other programs."""
