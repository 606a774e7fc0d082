"""Seeded damage to bytes and to JSON values, and a pickle that leaves a trace if it is run."""

import copy
import os
from pathlib import Path

ROUNDS = int(os.environ.get("JSRDN_FUZZ", 150))

ODD_VALUES = [
    None,
    True,
    -1,
    0,
    0.5,
    10**9,
    10**30,
    1e308,
    float("nan"),
    "",
    "x",
    "7",
    "\0",
    "a" * 5000,
    "../x",
]
ODD_VALUES += [[], [[]], [0], [10**9] * 4, {}, {"type": "x"}]


def damaged(content, rng):
    at, length = int(rng.integers(len(content))), int(rng.integers(1, 8))
    pieces = [
        b"",
        content[at : at + length] * 2,
        rng.bytes(length),
        bytes([rng.choice(list(b' \n,:"[]{}-.e9'))]),
    ]
    if rng.random() < 0.1:
        return content[:at]
    return content[:at] + pieces[rng.integers(len(pieces))] + content[at + length * int(rng.integers(2)) :]


def _places(node):
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from _places(node[key])


def with_odd_value(content, rng):
    content = copy.deepcopy(content)
    places = list(_places(content))
    node, key = places[rng.integers(len(places))]
    if rng.random() < 0.15:
        del node[key]
    else:
        node[key] = ODD_VALUES[rng.integers(len(ODD_VALUES))]
    return content


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)
