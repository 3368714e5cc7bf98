"""`revl.Gate`: keeps calls that arrive one by one in order."""
