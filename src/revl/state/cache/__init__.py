"""What a user's stacks share: stored results, and what is known of inputs and results."""
