"""Drives runs on asyncio, against the real journal and the real world."""
