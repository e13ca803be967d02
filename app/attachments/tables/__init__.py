"""SQL over CSV files and workbooks. Only child processes import this."""
