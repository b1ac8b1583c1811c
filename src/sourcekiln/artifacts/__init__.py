"""From a finished build to what people use: a self-contained prefix, and wheels."""
