"""Running CMake and Ninja in a workspace."""
