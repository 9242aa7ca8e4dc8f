"""Order statistics and histograms. Means and variances are in `math/reductions.py`."""
