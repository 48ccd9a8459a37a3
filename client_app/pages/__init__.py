"""A site's own report.html. It shows ids and graphs, so it stays at the site."""
