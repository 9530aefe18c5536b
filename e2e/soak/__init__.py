"""A long, mixed load on the proxy."""
