"""The terms of `classify`, `denoise` and `disparity`."""
