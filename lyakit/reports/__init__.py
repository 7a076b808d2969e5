"""What studies leave in a folder: netCDF, CSV, and one page that needs no other file."""
