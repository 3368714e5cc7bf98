"""What every kind of server needs: its program, its data and its snapshots. It starts nothing."""
