"""The costs that the index keeps, and the prices that its user gives."""
