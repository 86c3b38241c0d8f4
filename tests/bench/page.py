"""How soon a page with 100,000 distinct stacks can be used."""

import random
import statistics

from harness.browsers import chromium
from harness.figures import Figure
from harness.pages import Page
from harness.scenes import convert

STACKS = 100_000
FUNCTIONS = 20_000
ROUNDS = 3

# The first callback runs before the next frame is painted, and the second after it.
UNTIL_PAINTED = """
    const [change, done] = arguments;
    const start = change ? performance.now() : 0;
    if (change) report.update(change);
    requestAnimationFrame(() => setTimeout(() => done(performance.now() - start)));"""

CHANGES = [
    {"search": "method_1"},
    {"search": "", "inverted": True},
    {"inverted": False, "table": "paths"},
]


def distinct_stacks():
    """Each leaves an earlier one at some depth, and goes on to between 15 and 45 frames."""
    chance = random.Random(1)
    names = [f"service::module_{i % 97}::Class{i % 911}::method_{i}" for i in range(FUNCTIONS)]
    stacks = [("main",)]
    while len(stacks) <= STACKS:
        earlier = chance.choice(stacks)
        shared = earlier[: chance.randint(len(earlier) // 2 + 1, len(earlier))][:44]
        more = max(1, chance.randint(15, 45) - len(shared))
        stacks.append((*shared, *chance.choices(names, k=more)))
    return "".join(f"{';'.join(stack)} {chance.randint(1, 20)}\n" for stack in stacks[1:])


def measure(host, build):
    path = convert(host, "html", distinct_stacks())
    opening, slowest = [], []
    for _ in range(ROUNDS):
        with chromium() as browser:
            Page(browser, path)
            opening.append(browser.execute_async_script(UNTIL_PAINTED, None))
            slowest.append(max(browser.execute_async_script(UNTIL_PAINTED, c) for c in CHANGES))
    return [
        Figure("Until usable", f"{statistics.median(opening) / 1000:.2f} s", target="2 s"),
        Figure("The slowest change of view", f"{statistics.median(slowest) / 1000:.2f} s"),
        Figure("Size", f"{path.stat().st_size / 1e6:.1f} MB"),
    ]
