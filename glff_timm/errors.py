"""The error that users can act on."""

from collections.abc import Iterable


class GlffError(ValueError):
    """Bad input. The message names the thing and the remedy."""


def require_at_least(minimum: float, **values: float | None) -> None:
    """Refuse any named setting that is set and lies below `minimum`."""
    for name, value in values.items():
        if value is not None and not value >= minimum:
            raise GlffError(f"{name} must be at least {minimum}, not {value}.")


def listing(items: Iterable[object], most: int = 5) -> str:
    """Join the first few items for a message, and count the rest."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
