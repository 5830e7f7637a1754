"""The table from a type of fitted parameters to the functions that apply it, and the loop over blocks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from tqdm import tqdm

from .. import _baselines
from .._availability import (
    closures,
    delisting,
    launch,
    off_seasons,
    recurring_absences,
    spells,
    weekday_changes,
)
from .._data.observations import State, append_default
from .._demand import (
    backorders,
    censoring,
    common_factors,
    counts,
    design,
    dispersion,
    level,
    new_series,
    outliers,
    peak,
    regression,
    seasonality,
)
from .._detection import initialization, onsets, sell_outs, states
from .._parallel import Blocks

# compute(parameters, block, state) returns the new block, and the state at its checkpoint.
COMPUTE_FUNCTIONS: dict[type, Callable] = {
    launch.LaunchParameters: launch.compute_launch,
    recurring_absences.RecurringAbsences: recurring_absences.compute_recurring_absences,
    closures.DateClosures: closures.compute_date_closures,
    weekday_changes.WeekdayChanges: weekday_changes.compute_weekday_changes,
    off_seasons.OffSeasonParameters: off_seasons.compute_off_seasons,
    delisting.DelistingParameters: delisting.compute_delisting,
    spells.SpellParameters: spells.compute_spells,
    #
    _baselines.BaselineParameters: _baselines.compute_baseline,
    counts.CountParameters: counts.compute_counts,
    counts.MomentParameters: counts.compute_moments,
    new_series.NewSeriesParameters: new_series.compute_new_series,
    design.DesignParameters: design.compute_design,
    regression.RegressionParameters: regression.compute_regression,
    seasonality.SeasonalityParameters: seasonality.compute_seasonality,
    level.LevelParameters: level.compute_level,
    level.SeasonalDriftParameters: level.compute_seasonal_drift,
    common_factors.FixedEffects: common_factors.compute_fixed_effects,
    common_factors.CommonFactorParameters: common_factors.compute_common_factor,
    dispersion.DispersionParameters: dispersion.compute_dispersion,
    censoring.SellOutParameters: censoring.compute_sell_outs,
    censoring.CensoringParameters: censoring.compute_censoring,
    backorders.BackorderParameters: backorders.compute_backorders,
    peak.PeakParameters: peak.compute_peak,
    outliers.OutlierParameters: outliers.compute_outliers,
    #
    initialization.InitialStateParameters: initialization.compute_initial_states,
    states.StateParameters: states.compute_states,
    sell_outs.RestockCycle: sell_outs.compute_sell_out_odds,
    onsets.OnsetParameters: onsets.compute_onsets,
    onsets.GroupOnsetParameters: onsets.compute_group_onsets,
}

# aggregate(parameters, blocks, states) returns totals across series: the fourth argument of compute.
AGGREGATE_FUNCTIONS: dict[type, Callable] = {
    closures.DateClosures: closures.aggregate_date_closures,
    common_factors.CommonFactorParameters: common_factors.aggregate_common_factor,
    onsets.GroupOnsetParameters: onsets.aggregate_group_onsets,
}


@dataclass
class ComponentRunner:
    """Applies components to the blocks in turn, and records their parameters and states.

    Attributes
    ----------
    initial_states : sequence of State
        The state of each component at the first period, by ``Panel.fitted_index``. Empty without history.
    final_states : list of State
        The state of each component at the checkpoint, by row of the panel, then a row of zeros.
    """

    blocks: Blocks
    progress: tqdm | None = None
    initial_states: Sequence[State] = ()
    components: list[Any] = field(default_factory=list)
    final_states: list[State] = field(default_factory=list)

    def apply(self, parameters: Any, totals: Any = None) -> None:
        """Replace each block with the component's result. ``totals`` that a fit already has are reused.

        A fit function returns None for a component that would change nothing, and it is then left out.
        """
        if parameters is None:
            return
        items, initial = (
            self.blocks.items,
            self.initial_states[len(self.components)] if self.initial_states else {},
        )
        states = [
            {
                name: rows[np.minimum(block.panel.fitted_index, len(rows) - 1)]
                for name, rows in initial.items()
            }
            for block in items
        ]
        arguments = []
        if aggregate := AGGREGATE_FUNCTIONS.get(type(parameters)):
            arguments = [aggregate(parameters, self.blocks, states) if totals is None else totals]

        def compute_block(index: int) -> State:
            # Blocks are replaced one at a time, so that only one copy of the panel's grids exists.
            compute = COMPUTE_FUNCTIONS[type(parameters)]
            items[index], state = compute(parameters, items[index], states[index], *arguments)
            return state

        results = list(self.blocks.map(lambda _, index: compute_block(index), range(len(items))))
        final = {
            name: self.blocks.restore_order(np.concatenate([state[name] for state in results]))
            for name in results[0]
        }
        self.components.append(parameters)
        self.final_states.append({name: append_default(rows, 0) for name, rows in final.items()})
        if self.progress is not None:
            self.progress.update()
