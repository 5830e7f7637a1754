"""Stockout detection: a non-homogeneous hidden Markov model, fitted by MAP-EM."""
