"""Writing a recipe's table for a person: `kiln add` and `kiln import`."""
