import pytest

# 8 GPUs for 1,000 s, every 100 s.
TRACE = "timestamp,duration,num_gpus,cluster\n" + "".join(f"{i}00,1000,8,t\n" for i in range(101))


@pytest.fixture
def trace(write):
    return write(TRACE, "trace.csv")


def test_json_maps_each_strategy_to_its_figures(figures, trace):
    arguments = trace, "--sites", "75,25", "--load", "0.5", "--strategy", "soonest, Headroom"
    results = figures(*arguments, "--seed", 3)
    assert list(results) == ["soonest", "headroom"]
    assert results["soonest"].keys() >= {"mean_wait", "p99_wait", "mean_jct", "bytes_moved"}
    assert results["soonest"]["accelerators_by_site"] == {"site1": 120, "site2": 40}
    assert figures(*arguments, "--seed", 3) == results != figures(*arguments, "--seed", 4)


def test_what_if_a_site_had_more(figures, trace):
    arguments = trace, "--sites", "east=32,west=16", "--no-data"
    before, after = (
        figures(*arguments)["soonest"],
        figures(*arguments, "--add", "west=64")["soonest"],
    )
    assert after["accelerators_by_site"] == {"east": 32, "west": 80}
    assert before["mean_wait"] > after["mean_wait"] == 0


def test_the_table_and_the_plot(simulate, trace, tmp_path):
    picture = tmp_path / "waits.png"
    result = simulate(trace, "--sites", "a=80", "--strategy", "all", "--plot", picture)
    assert result.stdout.splitlines()[1].split() == "soonest 0s 0s 0s 16m 40s 0 B 92%".split()  # noqa: SIM905
    assert len(result.stdout.splitlines()) == 9
    assert picture.read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--strategy soonst", "did you mean soonest?"),
        ("--sites 40,x", "'x' is not a size above 0"),
        ("--sites 40,0", "'0' is not a size above 0"),
        ("--sites a=8,a=8", "a is named twice"),
        ("--sites a=12", "a=12 does not make whole nodes of 8"),
        ("--sites a=800000000", "at most 100,000 nodes"),
        ("--load 65", "give it as a fraction"),
        ("--load nan", "give it as a fraction"),
        ("--add north=8", "name one of the sites (site1, site2, site3, site4)"),
        ("--plot waits.txt", "a plot's name ends in .png"),
    ],
)
def test_bad_usage_exits_2_with_the_cause(simulate, trace, arguments, message):
    result = simulate(trace, *arguments.split())
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_a_missing_file(simulate, tmp_path):
    result = simulate(tmp_path / "absent.csv")
    assert result.exit_code == 2
    assert "absent.csv: No such file" in result.stderr
