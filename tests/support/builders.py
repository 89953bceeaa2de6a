"""The builders of all runtimes, found by their `runtime`, so that no list names them."""

import inspect
import pkgutil
from importlib import import_module

import builders


def _all():
    for module in pkgutil.iter_modules(builders.__path__, "builders."):
        for _, each in inspect.getmembers(import_module(module.name), inspect.isclass):
            is_builder = issubclass(each, builders.Trace) and each.__module__ == module.name
            if is_builder and hasattr(each, "runtime") and "history" not in each.lacks:
                yield each


BUILDERS = list(_all())
