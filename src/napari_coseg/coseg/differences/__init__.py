"""The `differences` task: what one scan has and the other lacks."""
