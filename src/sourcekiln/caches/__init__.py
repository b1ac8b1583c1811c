"""Work that is shared: the binary cache, this machine's other work trees, and other machines' compilers."""
