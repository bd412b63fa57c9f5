"""The checked build: CPU kernels that test each access against the memory its pointer came from.

Use the fixture `checked`, the context `checked_build`, or `pytest --checked` for a whole run.
"""

from tests.checked.build import SCHEDULES, Overrun, checked_build

__all__ = ["SCHEDULES", "Overrun", "checked_build"]
