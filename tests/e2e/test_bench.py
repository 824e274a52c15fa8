"""`rimm bench` measures what it says. How fast is for the benchmark to show, not a test."""

import pytest

from harness import rimm
from rimm_cli.views.bench import show_bench
from rimm_lab.bench.figures import PHASES, BenchFigures

pytestmark = pytest.mark.lab


@pytest.fixture
def pack(tmp_path):
    path = tmp_path / "load.rimm"
    path.write_text("check load { measure memory(@_stext, length: 2MiB) }\n")
    return path


def test_the_hosted_benchmark_gives_every_figure(kernel, snapshot, pack, tmp_path, capsys):
    flags = ["--rounds", 1, "--pack", pack, "--entry-us", 20, "--plots", tmp_path, "--json"]
    figures = rimm("bench", "--kernel", kernel, "--snapshot", snapshot, *flags).json
    assert figures["node"]["platform"] == "hosted"
    assert figures["verified_bytes_per_second"] == figures["bytes_per_second"]["memory"]
    assert all(rate > 0 for rate in figures["bytes_per_second"].values())
    assert 0 <= figures["bins_over_budget_share"] <= 1
    load = figures["workload"]
    assert load["over_budget_share_with_pauses"] <= load["over_budget_share_by_clock"] <= 1
    assert load["first_sweep_us"] > 0 and load["sweep_us"] > 20 * load["sweep_bins"] > 0
    assert load["detection_seconds_at_0.1_percent"] == pytest.approx(load["sweep_us"] / 1000)

    bins = figures["costs"]["bins"]
    assert [cost["bytes"] for cost in bins if not cost["full"]] == [0, 0x200, 0x1000, 0x10000] * 2
    for cost in bins:
        phases = cost["phases_us"]
        assert set(phases) == set(PHASES)
        assert phases["entry"] == 20 < cost["total_us"]["p50"]
        assert (phases["sign"] > 0) == (phases["verify"] > 0) == cost["signed"]
        assert (phases["hash"] > 0) == (cost["bytes"] > 0)
    assert "not SMM" in (tmp_path / "bench-speed.svg").read_text()
    show_bench(BenchFigures.model_validate(figures))
    assert "Hosted Inspector, not SMM" in capsys.readouterr().out


@pytest.mark.full
def test_a_node_is_measured_without_an_alert(node, pack):
    flags = ["--kernel", node.kernel, "--node", node.folder, "--rounds", 1, "--pack", pack]
    assert "Emulated SMM, not hardware times" in rimm("bench", *flags).stdout
    # The first scan only takes the baseline.
    assert [node.scan(pack, status=status).json["alerts"] for status in (2, 0)] == [[], []]


def test_a_node_needs_its_kernel(tmp_path):
    assert "--kernel" in rimm("bench", "--node", tmp_path, status=2).stderr
