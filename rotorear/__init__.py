"""rotorear hears faults in drones."""

__version__ = "0.1.0"
