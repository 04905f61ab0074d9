"""Automatic tissue masks."""
