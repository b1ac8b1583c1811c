"""What the three front ends share: one grammar for arguments, and one way to show results and errors."""
