"""`revl.emit`: makes a list of calls, overlapped where their declarations allow."""
