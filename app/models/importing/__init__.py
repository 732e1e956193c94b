"""Importing a model that another library, or another Leafpath server, has trained."""
