"""The real curl, as the standard for what a request should come to."""

import subprocess


def curl(url, *options):
    """The body of a POST's reply. It fails the test if curl fails."""
    command = ["curl", "-q", "--silent", "--show-error", "--max-time", "30", "-XPOST", *options]
    return subprocess.run([*command, url], check=True, stdout=subprocess.PIPE).stdout
