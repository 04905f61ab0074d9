"""The first tab of the cosegmentation dock."""
