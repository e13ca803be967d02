"""The core's SQL, written once in SQLAlchemy Core."""
