"""A Trace as a folder of static files: writing one, and checking one."""
