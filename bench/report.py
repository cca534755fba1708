"""Results, printed as Markdown while they come, with each target met or missed."""

from collections.abc import Sequence
from statistics import median


def table(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    lines = [header, ["---"] * len(header), *([_cell(value) for value in row] for row in rows)]
    print(f"\n### {title}\n", *(f"| {' | '.join(line)} |" for line in lines), sep="\n", flush=True)


def ratio_cells(ratios: Sequence[float]) -> tuple[str, str]:
    """Return the median of the turns' ratios, and their range."""
    return f"{median(ratios):.2f}", f"{min(ratios):.2f} to {max(ratios):.2f}"


def with_range(turns: Sequence[float]) -> str:
    spread = f"{_cell(min(turns))} to {_cell(max(turns))}" if len(turns) > 1 else "one turn"
    return f"{_cell(median(turns))} ({spread})"


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 1 else f"{value:.2f}"
    return f"{value:,}" if isinstance(value, int) else "" if value is None else str(value)


class Targets:
    """A missed target is reported. Only a wrong run fails the benchmark."""

    def __init__(self) -> None:
        self.rows: list[Sequence[object]] = []
        self.leanest_peer_bytes: float | None = None  # one part measures it, for another's target

    def at_least(self, what: str, measured: float, bound: float) -> None:
        self._add(what, f"≥ {bound:.3g}", measured, measured >= bound)

    def at_most(self, what: str, measured: float, bound: float) -> None:
        self._add(what, f"≤ {bound:.3g}", measured, measured <= bound)

    def show(self) -> None:
        table("Targets", ("Measure", "Target", "Result", ""), self.rows)

    def _add(self, what: str, target: str, measured: float, met: bool) -> None:
        self.rows.append((what, target, f"{measured:.3g}", "met" if met else "**missed**"))
