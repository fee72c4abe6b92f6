"""One file for each rule, which is found by being here. `streams/alerts/rule.py` says what a rule is."""

import pkgutil
from functools import cache
from graphlib import TopologicalSorter
from importlib import import_module

from herdstream.streams.alerts.rule import Rule


@cache
def all_rules() -> tuple[Rule, ...]:
    """Each comes after those whose problems can explain its own."""
    rules = {}
    for name in sorted(each.name for each in pkgutil.iter_modules(__path__)):
        module = import_module(f"{__name__}.{name}")
        for kind in vars(module).values():
            if isinstance(kind, type) and issubclass(kind, Rule) and kind.__module__ == module.__name__:
                rules[name] = kind()
    earlier = {
        name: [other for other in rules if rules[other].problem in rule.explained_by]
        for name, rule in rules.items()
    }
    return tuple(rules[name] for name in TopologicalSorter(earlier).static_order())
