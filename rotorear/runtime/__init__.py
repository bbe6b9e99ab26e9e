"""The device, the process, progress bars and energy."""
