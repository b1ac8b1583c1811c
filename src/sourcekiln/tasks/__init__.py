"""The tasks that every front end offers. Each takes a Call and returns an Outcome."""
