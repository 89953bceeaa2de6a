"""Reasoning that comes in by OpenTelemetry: spans in, decision cycles out."""
