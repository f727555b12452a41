"""Files, links and folders. A POSIX shell does the work, on this machine as on any other."""
