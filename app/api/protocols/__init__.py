"""The same stored runs in other frontends' protocols."""
