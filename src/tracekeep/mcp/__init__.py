"""History for an agent: a Model Context Protocol server with read-only tools and masked text."""
