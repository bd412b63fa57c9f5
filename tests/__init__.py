"""The tests of Stridewise."""
