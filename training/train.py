"""Train a Puff-Net, or teach one a style. See --help, docs/training.md and docs/teaching.md."""

import sys

from pack import pack_module

# Outside the guard below: data workers that start by spawn need the package too.
arguments = pack_module("training.arguments")

if __name__ == "__main__":
    pack_module("training.memory").keep_freed_memory()
    sys.exit(arguments.train())
