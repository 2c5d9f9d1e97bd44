"""A small S3 client, since the image may have no SDK."""
