"""What a figure may be when chance has a part in it.

Samples fall at random, so their number is Poisson, and their number in one part is binomial. Each
bound here leaves out only those counts that a right profiler gives less often than FALSE_ALARM.
More samples make it tighter: 10,000 tell a total to 5%, and a share to 2.4 points.
"""

import math
from dataclasses import dataclass

FALSE_ALARM = 1e-6  # of each comparison


@dataclass(frozen=True, eq=False)
class Between:
    """Equal to each number from `least` to `most`, also inside a list or a dict."""

    least: float
    most: float

    def __eq__(self, figure):
        return figure is not None and self.least <= figure <= self.most

    def __mul__(self, factor):
        return Between(self.least * factor, self.most * factor)

    def __repr__(self):
        return f"{self.least:,.9g} to {self.most:,.9g}"


def likely_counts(log_chance, mean, limit=math.inf):
    def first_past_the_tail(counts):
        tail = 0
        for count in counts:
            tail += math.exp(log_chance(count))
            if tail > FALSE_ALARM / 2:
                return count

    reach = 8 * math.sqrt(mean) + 20  # beyond it the chances add up to nothing
    counts = range(max(0, int(mean - reach)), int(min(limit, mean + reach)) + 1)
    return Between(first_past_the_tail(counts), first_past_the_tail(reversed(counts)))


def poisson(mean):
    if not mean:
        return Between(0, 0)
    return likely_counts(lambda k: k * math.log(mean) - mean - math.lgamma(k + 1), mean)


def binomial(trials, chance):
    if chance in (0, 1):
        return Between(trials * chance, trials * chance)

    def log_chance(k):
        ways = math.lgamma(trials + 1) - math.lgamma(k + 1) - math.lgamma(trials - k + 1)
        return ways + k * math.log(chance) + (trials - k) * math.log1p(-chance)

    return likely_counts(log_chance, trials * chance, trials)


def sampled(total, each, up_to=None):
    """An estimate of a total, or of one up to some more, from samples that stand for `each`."""
    return Between(poisson(total / each).least, poisson((up_to or total) / each).most) * each


def share(true_share, samples):
    assert samples >= 100, "too few samples to tell a share"
    return binomial(samples, true_share) * (1 / samples)


def assert_shares(counts, weights):
    """The counts with the keys of `weights` are divided as those are."""
    samples, whole = sum(counts[key] for key in weights), sum(weights.values())
    assert {key: counts[key] / samples for key in weights} == {
        key: share(weight / whole, samples) for key, weight in weights.items()
    }
