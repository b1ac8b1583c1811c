"""The data that passes between the stages, and the formats in which some of it is stored."""
