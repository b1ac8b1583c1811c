"""From a finished build to a prefix that stands alone, and can be moved."""
