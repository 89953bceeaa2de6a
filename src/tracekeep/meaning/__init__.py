"""What search by meaning rests on: a local model, and a store of its vectors."""
