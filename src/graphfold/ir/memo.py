"""Remembered answers, for questions that are asked of every node in every round."""

from collections.abc import Callable
from functools import wraps


class Memo[K, V](dict[K, V]):
    """A function as a dictionary, so that a repeated question runs no Python."""

    def __init__(self, function: Callable[[K], V]) -> None:
        self._function = function

    def __missing__(self, key: K) -> V:
        answer = self[key] = self._function(key)
        return answer


def remembered[K, V](function: Callable[[K], V]) -> Callable[[K], V]:
    """Keep the answer on the argument, which never changes, for as long as that lives."""
    name = f"{function.__module__}.{function.__name__}"

    @wraps(function)
    def recall(subject: K) -> V:
        known = subject.__dict__
        if name not in known:
            known[name] = function(subject)
        return known[name]  # type: ignore[no-any-return]

    return recall
