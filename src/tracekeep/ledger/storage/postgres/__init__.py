"""The store on PostgreSQL, which several hosts share. It needs the extra `postgres`."""
