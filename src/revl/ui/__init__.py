"""The interactive screen of `revl ui`. No other command loads it, or Textual."""
