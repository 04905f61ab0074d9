"""The `change` task: what appeared or vanished between two visits."""
