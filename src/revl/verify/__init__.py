"""Tests of a manifest's declarations: it observes the commands, and perturbs their order."""
