"""From pixels to energy terms: masks, normalisation, alignment, features, bins and costs."""
