"""A seeded stand-in for the challenge's data, made from rotor physics."""

from rotorear.challenge.simulator.layout import simulate

__all__ = ["simulate"]
