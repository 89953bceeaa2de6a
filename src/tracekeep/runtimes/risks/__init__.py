"""Which calls are destructive or reach outward, judged from the commands that they run."""
