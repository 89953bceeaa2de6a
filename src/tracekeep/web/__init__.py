"""The web view: private pages over the Python API. `app.create_pages` builds them."""
