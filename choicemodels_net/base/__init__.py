"""What every model shares: fitting, results, tables, threads and saving."""
