import argparse
import pkgutil
from importlib import import_module

import benchmarks

NAMES = [
    module.name
    for module in pkgutil.iter_modules(benchmarks.__path__)
    # The scripts that fit weights overwrite them, so each is run by its own name.
    if module.name not in ("__main__", "common") and not module.name.startswith("fit")
]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=benchmarks.__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(NAMES)}")
    names = parser.parse_args().names or NAMES
    if unknown := set(names) - set(NAMES):
        parser.error(f"no benchmark named {', '.join(unknown)}; choose from {', '.join(NAMES)}")
    for name in names:
        import_module(f"benchmarks.{name}").main()
