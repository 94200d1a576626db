"""Plugin hooks, lookup of parts by name, and building a model from a recipe. Importing this loads no torch."""

from zoo.registry.catalogue import list_parts, register
from zoo.registry.spec import Method, Part, Weights, hookimpl

__all__ = ["Method", "Part", "Weights", "hookimpl", "list_parts", "register"]
