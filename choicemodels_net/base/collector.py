"""Pausing Python's collector of reference cycles."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """Importing and compiling make millions of lasting objects, which the collector would search again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def age_objects() -> None:
    """Move all objects to the oldest generation, unsearched, as after an import. What a program froze stays so."""
    if not gc.get_freeze_count():
        gc.freeze()
        gc.unfreeze()
