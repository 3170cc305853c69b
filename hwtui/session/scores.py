"""What a session's results were held against, and the scores that follow. Part of the stored format."""

from msgspec import Struct


class Expected(Struct, kw_only=True):
    """What one result should have been."""


class Baseline(Struct, kw_only=True):
    """The figures of the user's known-good session."""


class MilabenchProcess(Struct, kw_only=True):
    """What milabench's own rules need to know of an imported process."""


class Scores(Struct, kw_only=True, omit_defaults=True):
    """Each score, where it applies."""
