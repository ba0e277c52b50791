"""matplotlib, which only the plots need."""

from typing import Any


def pyplot() -> Any:
    try:
        import matplotlib.pyplot
    except ImportError as error:
        raise ImportError("plotting needs matplotlib: pip install matplotlib") from error
    return matplotlib.pyplot
