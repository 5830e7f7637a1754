"""Statistical functions on plain arrays. They import NumPy and SciPy only."""
