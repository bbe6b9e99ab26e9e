"""The supervised two-class classifier: boosted trees and a small CNN."""
