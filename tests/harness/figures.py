"""The rows of the benchmarks' table."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Amount:
    value: float
    unit: str = ""
    of: str = ""  # the peer's name, or what the floor is

    def __str__(self):
        places = sum(abs(self.value) < limit for limit in (10, 100))
        return f"{self.of} {self.value:,.{places}f} {self.unit}".replace(" %", "%").strip()


@dataclass(frozen=True)
class Figure:
    """The floor is what the same work costs with a tool that does nothing, or with none."""

    what: str
    ours: Amount | str
    peer: Amount | str = ""
    floor: Amount | str = ""
    target: str = ""

    @property
    def ratio(self):
        others = {"peer": self.peer, "floor": self.floor}
        return ", ".join(
            f"{self.ours.value / other.value:.2f}× {name}"
            for name, other in others.items()
            if isinstance(other, Amount)
        )

    def cells(self):
        return [*map(str, (self.what, self.ours, self.peer, self.floor)), self.ratio, self.target]
