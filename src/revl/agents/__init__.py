"""The Python API for a program's calls: the planner and the engine, over functions."""
