"""Everything that writes the data folder: capture, projection, erasure and copies."""
