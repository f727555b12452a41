"""Scripts on another host, which needs only a POSIX shell."""
