"""Finding Items by what they mean."""
