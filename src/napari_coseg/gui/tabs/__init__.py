"""The tabs of the cosegmentation dock."""
