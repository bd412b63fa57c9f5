"""`sw.compile`: trace a function once, improve the graph, and replay it in one native call."""
