"""Atomic files, tables and the model file."""
