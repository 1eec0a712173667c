"""What is written from a declaration: a spec, test vectors, a dissector and an HAProxy configuration."""
