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


def number(value: object) -> float | None:
    """Also from a string: milabench quotes some numbers, and so do tools that rewrite JSON."""
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return None
    try:
        return float(value)
    except (ValueError, OverflowError):
        return None


def amount(value: object) -> float | None:
    """A finite number that is not negative."""
    found = number(value)
    if found is None or not 0 <= found <= _LARGEST:
        return None
    return found if found * _LARGEST >= 1 else 0.0


def whole(value: object, lowest: int = 0) -> int | None:
    """A count, an index or a return code."""
    found = number(value)
    return int(found) if found is not None and found.is_integer() and lowest <= found < 2**32 else None


def name(value: object) -> str | None:
    if not isinstance(value, str):
        return None
    return printable(value[:_LONGEST_NAME]).strip() or None
