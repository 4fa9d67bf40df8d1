"""Waiting for a condition, which tests do instead of sleeping."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def wait_until(
    condition: Callable[[], T | None],
    what: str = "a condition",
    *,
    timeout: float = 60,
    ignoring: type[Exception] | tuple[type[Exception], ...] = (),
) -> T:
    """Returns the first true result of `condition`. Exceptions in `ignoring` count as false."""
    deadline = time.monotonic() + timeout
    pause = 0.005
    while True:
        last: object
        try:
            last = result = condition()
            if result:
                return result
        except ignoring as error:
            last = error
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what}; last saw {last!r}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)
