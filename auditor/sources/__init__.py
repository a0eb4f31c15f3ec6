"""Finds packages in directories, repositories and build services."""
