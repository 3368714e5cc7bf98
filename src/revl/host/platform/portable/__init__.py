"""macOS and other Unix systems, through POSIX and psutil."""
