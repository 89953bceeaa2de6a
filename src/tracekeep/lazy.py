"""A package's public names, each loaded on first use, so that a caller pays only for those."""

import re
from collections.abc import Callable
from importlib import import_module
from typing import Any

_IMPORT = re.compile(r"^    from (\S+) import (\([^)]*\)|.*)", re.MULTILINE)


def lazy_names(package: dict[str, Any]) -> Callable[[str], Any]:
    """A `__getattr__` for a package, given its `globals()`.

    The names are those that it imports under `if TYPE_CHECKING:`, so they are listed only once.
    """
    source = package["__loader__"].get_data(package["__file__"]).decode()
    modules = {
        name: module
        for module, names in _IMPORT.findall(source)
        for name in re.findall(r"\w+", names)
        if name != "as"
    }
    package["__all__"] = sorted(modules)

    def load(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package['__name__']!r} has no attribute {name!r}")
        return getattr(import_module(modules[name]), name)

    return load
