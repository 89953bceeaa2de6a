import os
import sys
from contextlib import suppress

if __name__ == "__main__":
    # `python -m` puts the working folder first, where a stray random.py would be run.
    with suppress(OSError):  # The working folder may have been deleted.
        if not sys.flags.safe_path and sys.path[0] == os.getcwd():
            del sys.path[0]

    from tracekeep.cli.main import main

    main()
