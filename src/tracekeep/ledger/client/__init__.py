"""What an agent's code calls, embedded or over HTTP."""
