"""Running a plan's stale stages."""
