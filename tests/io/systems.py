"""What only some systems have."""

import os

import pytest

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX's links, modes or pipes")
