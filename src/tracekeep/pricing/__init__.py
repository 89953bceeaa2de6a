"""What a model call costs at list prices. Both the index and the ledger ask."""
