"""All the SQL, written once in SQLAlchemy Core."""
