"""What each request does to a live stack."""
