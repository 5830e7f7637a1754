"""Demand: a multiplicative negative-binomial regression, fitted by backfitting."""
