"""Builders of small test networks."""

from itertools import pairwise

from pipeline import Network


def build_pair(first, rows, **options):
    """Return the network a → b."""
    return Network({"a": len(first), "b": len(rows[0])}, {"b": ["a"]}, {"a": first, "b": rows}, **options)


def build_chain(length, link=((0.55, 0.45), (0.48, 0.52)), start=(0.3, 0.7)):
    """Return the Markov chain c0 → c1 → ..., with the table `link` on each edge."""
    names = [f"c{i}" for i in range(length)]
    tables = dict.fromkeys(names, link) | {"c0": start}
    return Network(dict.fromkeys(names, len(start)), {b: [a] for a, b in pairwise(names)}, tables)


def build_sensors(count, rows=((0.9, 0.1), (0.1, 0.9))):
    """Return a hypothesis h with the children s0, s1, ..."""
    names = [f"s{i}" for i in range(count)]
    tables = {"h": [0.5, 0.5]} | dict.fromkeys(names, rows)
    return Network(dict.fromkeys(["h", *names], 2), {name: ["h"] for name in names}, tables)
