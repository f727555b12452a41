"""Requests. httpx encodes their URLs and forms, and libcurl sends them."""
