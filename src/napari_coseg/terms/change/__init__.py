"""The terms of the `change` task."""
