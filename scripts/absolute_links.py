"""Point the README's links and picture at a GitHub repository, as a package page needs.

python scripts/absolute_links.py OWNER/NAME REVISION
"""

import re
import sys
from pathlib import Path


def absolute(text: str, repository: str, revision: str) -> str:
    def link(found: re.Match[str]) -> str:
        kind = "raw" if found[1] else "blob"
        return f"{found[1]}{found[2]}(https://github.com/{repository}/{kind}/{revision}/{found[3]})"

    return re.sub(r"(!?)(\[[^\]]*\])\((?!https?:|#)([^)]+)\)", link, text)


if __name__ == "__main__":
    readme = Path(__file__).parents[1] / "README.md"
    readme.write_text(absolute(readme.read_text("utf-8"), *sys.argv[1:]), "utf-8")
