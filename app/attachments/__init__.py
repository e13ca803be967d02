"""Reading files, and where their bytes are kept."""
