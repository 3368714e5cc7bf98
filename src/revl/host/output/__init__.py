"""What commands print: pipes, lines and logs."""
