"""Lists, copies, locks and watches files."""
