"""Plain functions of arrays, which the tasks and tools share."""
