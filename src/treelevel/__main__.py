"""`python -m treelevel`."""

from treelevel.cli import main

if __name__ == "__main__":
    main()
