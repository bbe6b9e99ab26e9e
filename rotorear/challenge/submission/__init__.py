"""What the organisers ask for, checked and proved."""

from rotorear.challenge.submission.build import submit

__all__ = ["submit"]
