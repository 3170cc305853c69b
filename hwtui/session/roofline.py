"""Where a result stands against the peaks measured in the same session."""

from msgspec import Struct


class Placement(Struct, kw_only=True):
    """Part of the stored format."""
