"""What the organisers ask for, checked and proved."""
