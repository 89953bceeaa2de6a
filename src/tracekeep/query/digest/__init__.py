"""What got done, by project and day."""
