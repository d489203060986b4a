"""The networks, their export, and the runtime for exported ones, which needs no torch."""
