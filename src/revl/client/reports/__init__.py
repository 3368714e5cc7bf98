"""States, timings and failures as text or plain data."""
