"""The ICSV31 AI Challenge: its data, its score files and its metric."""
