"""The HTTP server. `app.create_app` builds it and `run.serve` runs it."""
