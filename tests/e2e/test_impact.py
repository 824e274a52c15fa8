"""`rimm impact`."""

import pytest

from harness import rimm
from rimm_cli.views.impact import show_impact
from rimm_compiler.plugins import load_catalog
from rimm_dsl.errors import RimmError
from rimm_lab.impact.figures import WORKLOADS, ImpactFigures, Load, delays, figures_of, plan
from rimm_lab.impact.plots import write_plot

SECOND = 10**9


def sample(operations, longest_ns, held_ns=0):
    counts = {"operations": operations, "wall_ns": SECOND, "billed_ns": SECOND}
    counts |= {"longest_ns": longest_ns, "late_p50_ns": 1000, "late_p99_ns": longest_ns}
    return dict.fromkeys(WORKLOADS, counts) | {"load": {"held_ns": held_ns, "wall_ns": SECOND}}


def test_slices_take_the_same_time_as_the_long_smi():
    sweep, slicing = plan([100_000, 5000], [5, 2], slices=20)
    assert sweep == [Load(5000, 2), Load(5000, 5), Load(100_000, 2), Load(100_000, 5)]
    assert slicing == [Load(100_000, 2), Load(5000, 40)]


@pytest.mark.parametrize("rate", [0, float("nan"), 9])
def test_a_load_that_cannot_be_met_is_refused(rate):
    with pytest.raises(RimmError, match="--rate"):
        plan([100_000], [rate], slices=2)


def test_figures_are_relative_to_the_quiet_run_and_a_missed_load_is_marked(tmp_path, capsys):
    pairs = [(sample(1000, 50_000), sample(800, 100_000_000, held_ns=SECOND // 5))]
    met, missed = figures_of(Load(100_000, 2), pairs), figures_of(Load(100_000, 5), pairs)
    assert met.lost_throughput["disk"] == pytest.approx(0.2)
    assert (met.extra_billed, met.longest_stall_us) == (0.25, 100_000)
    assert (met.load_met, missed.load_met) == (True, False)

    quiet = delays(pairs[0][:1])
    figures = ImpactFigures(
        emulated=True, seconds=1, rounds=1, quiet=quiet, sweep=[missed], slicing=[met]
    )
    show_impact(figures)
    assert capsys.readouterr().out.count("20.0%*") == 1
    write_plot(figures, tmp_path)
    assert "not hardware times" in (tmp_path / "impact.svg").read_text()


def test_no_default_firmware_can_hold_the_cpus():
    assert load_catalog().find("hold") is None


@pytest.mark.lab
@pytest.mark.full
def test_the_guest_feels_the_time_that_it_is_held(kernel):
    flags = ("--duration-us", 150_000, "--rate", 3, "--rounds", 1, "--json")
    (point,) = rimm("impact", "--kernel", kernel, *flags).json["sweep"]
    # Lower bounds only: a busy host can add to a stall, and never take from it.
    assert point["longest_stall_us"] >= 140_000
    assert point["timer_late_p99_us"] >= 100_000
    assert point["smm_share"] > 0
