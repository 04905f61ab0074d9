"""The terms of the `object` task, and the paper's."""
