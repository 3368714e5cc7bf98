"""What lets a stack outlive its supervisor."""
