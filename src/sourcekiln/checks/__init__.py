"""Proof that a build is what was asked for: after configure, in the binaries, and by running code."""
