"""The models, data and protocol that the coordinator and the sites share."""
