"""Whether an install works, and whether it may be trusted and passed on."""
