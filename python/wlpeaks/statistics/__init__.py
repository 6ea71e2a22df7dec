"""From maps to data vectors, and the file that holds them."""
