"""Files kept by hash: downloading, verifying and unpacking them."""
