"""Configuration, exceptions, logging and the I/O profile."""
