"""What the user does with a result: correct, judge and save it."""
