"""`neighbourcap train` for `accelerate launch`."""

import sys

from neighbourcap.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
