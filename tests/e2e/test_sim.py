"""`rimm sim` as a command. The scheduler's own tests hold it to the dissertation's tables."""

import csv

import pytest

from fleet_harness import bundle
from harness import rimm, rimmd


def test_a_seed_gives_one_result_near_table_9_7():
    result = rimm("sim", "--policy", "pqb", "--sizes", "uniform", "--seed", 3, "--json").json
    assert result == rimmd("sim", "--policy", "PQB", "--seed", 3).json
    assert result["work_per_bin_us"] == pytest.approx(94.3, abs=4)
    assert result["tasks_per_bin"] * result["bins_processed"] + result[
        "waiting_tasks"
    ] == pytest.approx(3000)


def test_a_sweep_makes_a_table_a_csv_file_and_a_plot(tmp_path):
    table, plot = tmp_path / "rates.csv", tmp_path / "rates.png"
    done = rimm("sim", "--bins-per-second", "12,24,96", "--seed", 1, "--csv", table, "--plot", plot)
    waiting = [
        float(row["waiting_tasks"]) for row in csv.DictReader(table.read_text().splitlines())
    ]
    assert waiting[0] > waiting[1] > waiting[2]
    assert "Waiting Tasks" in done.stdout
    assert plot.read_bytes().startswith(b"\x89PNG")


def test_a_bundles_schedules_are_the_workload(kernel):
    result = rimmd("sim", "--bundle", bundle(kernel), "--seconds", 10, "--history").json
    # Two Checks, five times a second, each with one Task for each of two CPUs.
    assert result["check_arrivals"] == 100
    assert sum(len(one["tasks"]) for one in result["history"]) == 200


def test_impossible_settings_are_refused():
    assert "bin-us is 0" in rimm("sim", "--bin-us", "100,0", status=2).stderr
    assert "over the limit" in rimmd("sim", "--runs", 20_000, status=2).stderr
