"""From settings and a target's name to one immutable plan."""
