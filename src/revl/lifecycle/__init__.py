"""What boot and teardown do to a step, a service and a component.

Nothing is imported here, so that a dry run can use the pure modules without loading asyncio.
"""
