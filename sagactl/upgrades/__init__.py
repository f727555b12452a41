"""All that exists only to open what older releases stored. It converts data as that is read."""
