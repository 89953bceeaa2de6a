"""One module for each group of pages. Each has its `ROUTES`."""
