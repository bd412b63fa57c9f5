"""`python -m stridewise.cli`, for where the script is not on the path."""

from stridewise.cli import main

main()
