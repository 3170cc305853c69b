"""Values out of JSON that may hold anything, at any depth."""

from hwtui.session.wording import printable

# Beyond any real rate, time or size, and small enough that their sums and products can be stored.
_LARGEST = 1e20
_LONGEST_NAME = 80


def table(value: object, *keys: str) -> dict[str, object]:
    """The object under `keys`, or an empty one."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def items(value: object) -> list[object]:
    return value if isinstance(value, list) else []


def amount(value: object) -> float | None:
    """A finite number that is not negative."""
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= _LARGEST:
        return None
    return float(value) if value * _LARGEST >= 1 else 0.0


def whole(value: object) -> int | None:
    """A count or an index, which milabench writes as a number or as a string."""
    text = str(value) if isinstance(value, int | str) else ""
    return int(text) if text.isascii() and text.isdigit() and len(text) < 10 else None


def name(value: object) -> str | None:
    if not isinstance(value, str):
        return None
    return legible(value[:_LONGEST_NAME]).strip() or None


def legible(text: str) -> str:
    """JSON escapes and file names can hold lone surrogates, which cannot be written out again."""
    return printable(text).encode(errors="replace").decode()
