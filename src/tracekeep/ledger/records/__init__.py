"""What a TraceRecord is, and how one is read and checked. No I/O."""
