"""The typed record of a run, the events that build it, and its files."""
