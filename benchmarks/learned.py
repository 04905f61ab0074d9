"""Both tasks with learned features. This downloads the model, and takes a few minutes."""

from benchmarks.common import print_table
from benchmarks.pictures import PAINTED, ours, report_differences, transfer


def main() -> None:
    rows = ([name, *transfer(name, ours, compare_by="learned")] for name in PAINTED)
    print_table("Strokes on one picture, learned features", ["data", "Dice", "CPU s"], rows)
    report_differences(learned=True)
