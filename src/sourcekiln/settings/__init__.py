"""The command line, KILN_* variables and kiln.toml: read once, validated, and put in order."""
