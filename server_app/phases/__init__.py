"""Each task's list of exchanges."""
