"""Start Flower's own programs, quietly, and leave none of them behind."""
