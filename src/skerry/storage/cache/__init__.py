"""A cache in front of S3: `settings` asks for one, `tier` uses it, and a `store` holds it."""
