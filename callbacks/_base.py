"""Work with both of Lightning's namespaces, whose classes are separate."""

from importlib import import_module
from typing import TYPE_CHECKING

from lightning_utilities.core import rank_zero

# Importing a namespace reroutes the messages of both to its own logger. Keep the route that the user had.
_route = rank_zero.log
_older, _newer = import_module("pytorch_lightning"), import_module("lightning.pytorch")
if _route.name != rank_zero.__name__:
    rank_zero.log = _route

if TYPE_CHECKING:
    from lightning.pytorch import Callback as EitherCallback
else:

    class EitherCallback(_newer.Callback, _older.Callback):
        pass


def is_kind(value: object, *names: str) -> bool:
    """`isinstance` by the names of classes, which holds in either namespace."""
    return any(kind.__name__ in names for kind in type(value).__mro__)
