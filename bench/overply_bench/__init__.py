"""Measures Overply beside its peers; `bench/run` starts it."""
