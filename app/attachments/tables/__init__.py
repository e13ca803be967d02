"""SQL over CSV files and workbooks. Only worker processes import this."""
