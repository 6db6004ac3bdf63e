"""When two labels are the same."""


def label_key(label: object) -> str:
    """Labels that differ only in case or outer spaces are one label.

    >>> label_key(" Sports "), label_key(2.0)
    ('sports', '2')
    """
    whole = isinstance(label, float) and label.is_integer()
    return (f"{label:.0f}" if whole else str(label)).strip().casefold()
