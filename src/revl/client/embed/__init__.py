"""`revl.stack`: a stack that a Python program holds."""
