"""Compilers, CUDA and libraries: choosing them, installing them, and isolating a build in them."""
