"""Defining tools and running them."""
