"""hwtui measures a machine live and says why it is slow."""

__version__ = "0.1.0"
