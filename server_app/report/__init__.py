"""A run's report.html, one section a module. It uses only what the coordinator has seen."""
