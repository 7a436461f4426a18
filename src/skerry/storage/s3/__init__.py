"""S3 over libcurl, which signs, speaks HTTP and keeps connections.

endpoint   where, and as whom
curl       requests on connections
exchange   runs operations, one or many at a time
service    addresses, errors and retries, with `signing`
backend    the operations, with `download`, `upload`, `listing` and `stream`
"""
