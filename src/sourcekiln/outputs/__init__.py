"""What is made of an install: a package, its bill of materials, and wheels."""
