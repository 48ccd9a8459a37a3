"""What the run's report and the sites' pages share: one style, templates and charts."""
