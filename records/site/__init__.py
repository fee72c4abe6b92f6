"""The site file. `settings` loads it, and `roster` and `places` read the animals and the files that it names.

`converting` and `addresses` serve the other modules, each of which declares one section.
"""
