"""What only a ledger's operator can do: rotate keys, erase, back up and move."""
