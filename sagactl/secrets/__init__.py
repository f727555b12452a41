"""Where secrets come from, and how they are kept out of all that is stored or shown.

`environment` and `fetching` read them, and `masking` hides them. A saga's own words about secrets
are checked in `spec/secret_sources.py` and `spec/default_headers.py`, what an expression makes of
one is reported by `spec/language/derivations.py`, and `engine/hosted/encryption.py` encrypts
sensitive results for a service's history.
"""
