"""GFL-SAR: SIA, ARR, the classifier, and the sums over edges between sites."""
