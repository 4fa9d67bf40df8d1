"""Throwaway PostgreSQL clusters and Kafka brokers for the tests, the demo and the benchmark.

Only `database` and `kafka` use packages outside the standard library, so the demo needs none.
"""
