"""Cosegmentation: a case goes in, one pipeline runs its task, and a result comes out."""
