from collections import Counter

from sagactl.web.chart import chart_of

DAY = 86400


def test_years_of_runs_share_bars_and_none_is_lost():
    periods = {day * DAY: Counter(completed=3) for day in range(1000)}
    chart = chart_of(periods, None, 999 * DAY, DAY)
    assert len(chart.bars) < 100
    assert sum(piece.runs for bar in chart.bars for piece in bar.pieces) == 3000


def test_one_stuck_run_among_a_million_shows_on_top():
    chart = chart_of({9 * DAY: Counter(stuck=1, completed=10**6)}, 0, 9 * DAY, DAY)
    assert [bool(bar.pieces) for bar in chart.bars] == [False] * 9 + [True]
    below, above = chart.bars[-1].pieces
    assert above.status == "stuck"
    assert 0 <= above.top < below.top - 0.01
