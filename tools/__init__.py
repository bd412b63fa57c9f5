"""Scripts for maintaining the project. They are not installed."""
