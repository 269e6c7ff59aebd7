"""Upstream hosts: descriptors as data, one codec per API, and the HTTP transport."""
