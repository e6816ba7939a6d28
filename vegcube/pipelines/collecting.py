"""Keep Python's garbage collector away from objects that are made to last."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def uncollected() -> Iterator[None]:
    """For imports and plans: it would visit their millions of objects again and again."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()  # Thawed at once, all count as old without having been visited.
        gc.unfreeze()
        if was_on:
            gc.enable()
