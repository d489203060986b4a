"""The numbers that a network reads: `declared` names them, and `tables` gathers them."""
