from eval import *  # noqa: F403, TID251  (tells type checkers what `__path__` does)
