"""Both tasks with learned features. This downloads the model, and takes a few minutes."""

from benchmarks import groups
from benchmarks.common import print_table
from benchmarks.objects import many_examples
from benchmarks.pictures import PAINTED, cases, report_differences


def main() -> None:
    names = (name for name in PAINTED if len(cases(name)) > 3)
    rows = ([name, *many_examples(name, compare_by="learned")] for name in names)
    print_table("Strokes on three pictures, learned features", ["data", "Dice", "CPU s"], rows)
    report_differences(learned=True)
    groups.report(compare_by="learned")
