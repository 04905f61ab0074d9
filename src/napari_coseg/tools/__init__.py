"""The multi-label tools: `classify`, `denoise` and `disparity`."""
