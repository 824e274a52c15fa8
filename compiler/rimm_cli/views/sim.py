"""The simulator's rows as a table."""

from rich.table import Table

from rimm_cli.output import out
from rimmkit.simulation import HEADLINES, Simulation, figure_text


def show_simulation(simulation: Simulation) -> None:
    rows, varied = simulation.rows, simulation.varied
    for one in (one for row in rows for one in row.history):
        tasks = " ".join(f"{task.check}:{task.cost_us:g}" for task in one.tasks)
        out.print(f"{one.at_s:9.3f} s {one.work_us:7.1f} µs  {tasks}", soft_wrap=True)
    table = Table(box=None, pad_edge=False)
    if len(rows) == 1:
        table.add_column(f"seed {rows[0].settings.seed}")
        table.add_column(justify="right")
        for name, value in rows[0].figures().items():
            table.add_row(name, figure_text(value))
    else:
        for heading in [*varied, *HEADLINES.values()]:
            table.add_column(heading, justify="right")
        for row in rows:
            cells = [getattr(row.settings, name) for name in varied]
            cells += [getattr(row, name) for name in HEADLINES]
            table.add_row(*map(figure_text, cells))
    out.print(table)
