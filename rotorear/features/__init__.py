"""Filter banks, deviating bands, and the baseline's `LogMel` from the top-level dataset.py."""

from typing import TYPE_CHECKING

__all__ = ["LogMel"]

if TYPE_CHECKING:
    from rotorear.dataset import LogMel
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from rotorear.dataset import LogMel  # only now, since dataset.py imports this package

        return LogMel
