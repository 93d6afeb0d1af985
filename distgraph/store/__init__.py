"""Ingest, and the store that it makes: Parquet event shards and a mapped temporal index."""
