"""Attacks on each release, by a site or a coordinator that sees every round."""
