"""One's own drone: enrol healthy recordings, then scan new ones."""
