"""The two drivers, ``fit_model`` and ``run_inference``. They own the blocks, the threads and the state."""
