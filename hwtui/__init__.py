"""hwtui measures a machine live and says why it is slow."""

__version__ = "0.1.0"
__all__ = ["InputError", "Run", "compare", "load"]


def __getattr__(name: str) -> object:
    """The Python API, imported on first use: every process of hwtui passes through this file."""
    if name not in __all__:
        raise AttributeError(f"module 'hwtui' has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module("hwtui.api"), name)
