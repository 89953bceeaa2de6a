"""The index as others may see it: with likely credentials masked."""
