"""Locks that let several threads update one object."""

from threading import Lock
from weakref import WeakKeyDictionary

# They are kept outside the objects, which must stay fit to be copied and pickled.
_LOCKS: WeakKeyDictionary[object, Lock] = WeakKeyDictionary()


def update_lock(owner: object) -> Lock:
    return _LOCKS.setdefault(owner, Lock())
