"""One module to a library, with one function to a kind of work.

A function takes the work's arguments and returns a call that does it once. One that has a `layout`
argument is timed in each layout, and a peer is credited with its faster. The networks that several
peers share are in torch_networks.py.
"""
