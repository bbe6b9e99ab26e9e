"""Drones and their surroundings, synthesised from rotor physics."""
