"""The charts: what they show, how series are thinned, and how they are drawn."""
