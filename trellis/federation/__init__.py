"""A real federation: kits, the coordinator, its sites, and runs on them."""
