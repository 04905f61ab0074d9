"""Lesions followed over two or more visits, and the report on them."""
