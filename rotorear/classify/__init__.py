"""The supervised classifier: boosted trees and a small CNN, behind a cheap screen."""

EPOCHS = 16
THRESHOLD = 0.5
