"""The first real error in a build's log, and its cause."""
