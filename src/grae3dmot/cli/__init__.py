"""Arguments in, one call, text out. Each command imports what it needs when it runs."""
