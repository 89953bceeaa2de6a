"""Tokens, cost and tool use, added up."""
