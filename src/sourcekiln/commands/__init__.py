"""Running a build's commands: their log, their progress, and the objects that they leave."""
