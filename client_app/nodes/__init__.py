"""A site's side of `task=nodes`."""
