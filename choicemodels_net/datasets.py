"""Real data sets, loaded from the packages that ship them."""
