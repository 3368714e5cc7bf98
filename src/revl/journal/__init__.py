"""What has been done, and what is owed."""
