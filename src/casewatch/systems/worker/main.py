"""Calls one function for each line of stdin.

This runs as a script in the application's own interpreter: Python 3.9 or newer, where casewatch need not be
installed. It has a folder to itself, so that none of our modules can hide one of the application's.
"""

if __name__ == "__main__":  # multiprocessing imports this file again, in processes that must not serve
    from _casewatch_worker.serving import main  # type: ignore[import-not-found]

    main()
