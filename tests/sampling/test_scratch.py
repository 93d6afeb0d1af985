import shutil

import pytest

from distgraph import DistgraphError
from distgraph.evaluation.protocols import draw_up
from distgraph.sampling.planners import planner_for
from graphs import config_of, random_events, store_of


@pytest.mark.parametrize("options", [{"model.nef.bias": "decay"}, {"protocol": "dyglib"}], ids=str)
def test_a_tmpdir_that_is_too_small_for_a_sampler_is_named(tmp_path, monkeypatch, options):
    programme = draw_up(store_of(tmp_path, random_events(1000, 200)), config_of(options))
    full = shutil.disk_usage(tmp_path)._replace(free=0)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: full)
    with pytest.raises(DistgraphError, match="TMPDIR: no space is left"):
        planner_for(programme.course, 1).chunk(programme.training)
