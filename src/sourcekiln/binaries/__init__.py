"""What a compiled file asks of the loader."""
