"""Drives runs on asyncio, against a journal and the real world."""
