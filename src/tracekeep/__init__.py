"""Find, keep and prove what AI agents did."""

from importlib import import_module

# Names load on first use, so that a command pays only for what it calls.
_EXPORTS = {
    "InvalidInputError": "errors",
    "NotFoundError": "errors",
    "StoreError": "errors",
    "TracekeepError": "errors",
}
__all__ = sorted(_EXPORTS)


def __getattr__(name: str) -> object:
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_EXPORTS[name]}"), name)
