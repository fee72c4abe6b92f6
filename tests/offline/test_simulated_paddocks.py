import pandas as pd

import herdstream
from herdstream.offline.simulator import Scenario, write_simulation


def test_the_pipeline_learns_simulated_biomass_and_does_not_claim_the_wind(tmp_path):
    scenario = Scenario(10, 24 * 28, seed=500, fix_interval_s=300, acceleration_hz=16, burst_interval_s=900)
    herdstream.process(write_simulation(scenario, tmp_path / "farm"), data=tmp_path / "data")
    estimates = herdstream.export("environment", data=tmp_path / "data").set_index("time")
    truth = pd.read_parquet(tmp_path / "farm" / "truth" / "pasture.parquet").set_index("time").biomass_kg_ha

    assert set(estimates.model[estimates.variable == "wind_m_s"]) == {"none", "mean"}
    biomass = estimates[(estimates.variable == "biomass_kg_ha") & (estimates.model == "online")]
    assert len(biomass) > 24 * 7
    # The variance is the error of the best constant in hindsight, which a running mean can only approach.
    assert ((biomass.estimate - truth[biomass.index]) ** 2).mean() < truth[biomass.index].var()
