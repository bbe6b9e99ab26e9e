from model import *  # noqa: F403, TID251  (in a wheel, the top-level file stands here itself)
