"""The layers that we put on an image, and where they lie."""
