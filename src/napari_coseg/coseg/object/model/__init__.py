"""The painted model: a pixel classifier that is trained on strokes."""
