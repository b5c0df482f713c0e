"""Formats medians, ratios and goals as text."""

import statistics
from collections.abc import Iterable, Mapping

from .resource_usage import Sample
from .workloads import Workload

# For each target, one sample or error message per round.
Results = Mapping[str, list[Sample | str]]

ROW_FORMAT = "  {:<11}{:>12}{:>8}{:>10} {:>9} {:>9} {:>9}  {}"


def _compute_median(values: Iterable[float | None]) -> float | None:
    measured = [value for value in values if value is not None]
    return statistics.median(measured) if measured else None


def _format_number(value: float | None, digits: int = 0) -> str:
    return "" if value is None else f"{value:,.{digits}f}"


def _select_complete(results: Results) -> dict[str, list[Sample]]:
    """Returns the samples of the targets that completed every round."""
    return {
        target: rounds
        for target, rounds in results.items()
        if not any(isinstance(result, str) for result in rounds)
    }


def _compute_ratios(results: Results) -> dict[str, float]:
    """Returns Seawall's median rate divided by that of each other target."""
    rates = {
        name: _compute_median(s.rate for s in rounds)
        for name, rounds in _select_complete(results).items()
    }
    if "direct" in rates:
        rates["best"] = max(rates["direct"], rates.get("pgpool", 0))
    seawall_rate = rates.pop("seawall", None)
    return {name: seawall_rate / rate for name, rate in rates.items()} if seawall_rate else {}


def _format_row(target: str, samples: list[Sample], ratio: float | None) -> str:
    rates = [sample.rate for sample in samples]
    sources = sorted(samples[-1].sources.items(), key=lambda item: -item[1])
    return ROW_FORMAT.format(
        target,
        _format_number(_compute_median(rates)),
        f"{(max(rates) - min(rates)) / _compute_median(rates):.0%}",
        f"{ratio:.2f}x" if ratio else "",
        _format_number(_compute_median(sample.p50 for sample in samples)),
        _format_number(_compute_median(sample.p99 for sample in samples)),
        _format_number(_compute_median(sample.cpu for sample in samples), 1),
        ", ".join(f"{fraction:.1%} {source}" for source, fraction in sources if fraction >= 0.001),
    ).rstrip()


def format_table(workload: Workload, results: Results) -> str:
    ratios, samples = _compute_ratios(results), _select_complete(results)
    lines = [
        f"{workload.name}: {workload.title}",
        ROW_FORMAT.format(
            "", "requests/s", "spread", "Seawall", "p50 µs", "p99 µs", "CPU µs", ""
        ).rstrip(),
    ]
    for target, rounds in results.items():
        if target in samples:
            lines.append(_format_row(target, rounds, ratios.get(target)))
        else:
            lines.append(f"  {target:<11}failed: {next(r for r in rounds if isinstance(r, str))}")
    return "\n".join(lines)


def format_goals(workload: Workload, results: Results) -> list[str]:
    ratios = _compute_ratios(results)
    return [
        f"  {workload.name:<16}{ratios[target]:>6.2f}x {target:<11}goal {min_ratio:.2f}x"
        f"  {'met' if ratios[target] >= min_ratio else 'MISSED'}"
        for target, min_ratio in workload.goals.items()
        if target in ratios
    ]
