"""`python runner.py ARGS` is `casewatch ARGS`. With no ARGS it runs the evals."""

import os
import sys

if __name__ == "__main__":
    launcher = os.path.join(os.path.dirname(os.path.abspath(__file__)), "ci", "casewatch.sh")
    arguments = sys.argv[1:] or ["run"]
    del sys.path[0]  # the project's own modules must not hide the libraries
    try:
        from casewatch.cli import main
    except ImportError:  # not in this Python, so use the one that `make evals` does
        os.execvp("sh", ["sh", launcher, *arguments])
    main(arguments)
