"""The engine of `differences` for heads, which compares them with the atlas."""
