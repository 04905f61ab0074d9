"""The terms of the `differences` task."""
