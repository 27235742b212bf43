#!/usr/bin/env python3
"""Turn the results of `compare.py --json` into a Markdown table, and a chart.

    report.py RESULTS [--roofline FILE] [--chart FILE.svg]

The chart needs matplotlib.
"""

import argparse
import json
from pathlib import Path

from compare import summarise

PEERS = {"NumPy": ["numpy"], "JAX": ["jax"], "PyTorch": ["torch"], "Numba": ["numba_serial", "numba"]}


def times_of(row):
    """Each peer's time in its faster mode, or None where it failed. Peers that did not run are left out."""
    tried = {peer: [row[mode] for mode in modes if mode in row] for peer, modes in PEERS.items()}
    return {
        peer: min((entry["time"] for entry in entries if "time" in entry), default=None)
        for peer, entries in tried.items()
        if entries
    }


def lead_of(row):
    """The fastest peer's time over Tenfold's, and that peer."""
    seconds, peer = min((seconds, peer) for peer, seconds in times_of(row).items() if seconds)
    return seconds / row["tenfold"]["time"], peer


def milliseconds(seconds):
    return "" if seconds is None else f"{float(f'{seconds * 1e3:.3g}'):g}"


def markdown(tables, shares):
    first = next(row for table in tables.values() for row in table.values())
    titles = ["Set", "Workload", *times_of(first), "Tenfold", "Lead"]
    lines = [titles + ["Share of peak"] * bool(shares)]
    lines.append(["---", "---", *["--:"] * (len(titles) - 2), *["---"] * bool(shares)])
    for group, table in tables.items():
        for name, row in table.items():
            times = map(milliseconds, [*times_of(row).values(), row["tenfold"]["time"]])
            lead, _ = lead_of(row)
            label = group if row is next(iter(table.values())) else ""
            lines.append([label, name, *times, f"{lead:.2f}" if lead >= 1 else f"**{lead:.2f}**"])
            if shares:
                share = shares[name]
                lines[-1].append("{share:.0%} {bound}".format(**share) if share["share"] >= 0.005 else "")
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def draw(table, path):
    import matplotlib
    from matplotlib.figure import Figure

    leads = sorted((*lead_of(row), name) for name, row in table.items())
    figure = Figure((7.5, 0.9 + 0.22 * len(leads)), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(
        [name for *_, name in leads],
        [lead - 1 for lead, *_ in leads],
        left=1,
        color=["#2b6cb0" if lead >= 1 else "#c53030" for lead, *_ in leads],
    )
    axes.bar_label(bars, [f"{lead:.2f}x {peer}" for lead, peer, _ in leads], padding=3, fontsize=8)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set(xlim=(min(leads[0][0], 1) / 2, leads[-1][0] * 2), ymargin=0.01)
    axes.set_xlabel("Tenfold's speed over the fastest peer's")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.spines[["top", "right"]].set_visible(False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "tenfold"}):
        figure.savefig(path, metadata={"Date": None})


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("results", type=Path)
    parser.add_argument("--roofline", type=Path, help="from roofline.py --json")
    parser.add_argument("--chart", type=Path)
    options = parser.parse_args()
    tables = json.loads(options.results.read_text())
    shares = json.loads(options.roofline.read_text())["workloads"] if options.roofline else {}
    whole = {name: row for table in tables.values() for name, row in table.items()}
    print(f"{markdown(tables, shares)}\n")
    for name, table in (tables | {"all": whole}).items():
        print(f"{name}: {summarise(table)}")
    if options.chart:
        draw(whole, options.chart)


if __name__ == "__main__":
    main()
