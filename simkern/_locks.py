"""The lock under which changes to an index take turns."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

LockMaker: TypeAlias = Callable[[], AbstractContextManager[Any]]


class Guarded:
    """A forked child gets a new lock, since it lacks any thread that held the old one.

    So a subclass must be in order at every moment of a change.
    """

    _changing: AbstractContextManager[Any]

    def _guard_with(self, make_lock: LockMaker) -> None:
        self._changing, _makers[self] = make_lock(), make_lock


_makers: WeakKeyDictionary[Guarded, LockMaker] = WeakKeyDictionary()


def _renew_locks() -> None:
    for owner, make_lock in _makers.items():
        owner._changing = make_lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_locks)
