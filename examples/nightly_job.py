"""Run a week of nightly jobs: each reads a till export, and writes corrected demand and a list of alerts."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from skstockout import StockoutCorrector, complete_calendar, load_model, save_model
from skstockout.datasets import make_sales
from skstockout.reporting import list_ongoing_stockouts

MODEL_NAME = "model.skstockout"


def run_night(directory: Path, night: str) -> pd.DataFrame:
    """Process one export. Running it again for the same night gives the same files."""
    export = pd.read_csv(directory / f"till_{night}.csv")
    catalogue = pd.read_csv(directory / "catalogue.csv")
    # An item that sold nothing has no row in the export, so the catalogue supplies its zero.
    sales = complete_calendar(
        export, freq="D", duplicates="sum", start=night, end=night, series=catalogue.unique_id
    ).merge(catalogue, on="unique_id", how="left")

    corrector = load_model(directory / MODEL_NAME).partial_fit(sales)
    corrector.transform(sales).to_csv(directory / f"demand_{night}.csv", index=False)
    alerts = list_ongoing_stockouts(corrector, sales, price_col="price")
    alerts.to_csv(directory / f"alerts_{night}.csv", index=False)
    save_model(corrector, directory / MODEL_NAME)
    return alerts


def simulate_retailer(directory: Path) -> list[str]:
    """Write a catalogue, a model of half a year and the next seven exports. Return their dates."""
    sales = make_sales(n_series=40, n_periods=187, sell_out_rate=0)[["unique_id", "ds", "y"]]
    catalogue = pd.DataFrame({"unique_id": sales.unique_id.unique()})
    catalogue = catalogue.assign(store=np.resize(["north", "south"], 40), price=np.resize([1.5, 4, 9], 40))
    catalogue.to_csv(directory / "catalogue.csv", index=False)

    nights = sales.ds.unique()[-7:].strftime("%Y-%m-%d").tolist()
    history = sales[sales.ds < nights[0]].merge(catalogue, on="unique_id")
    save_model(StockoutCorrector(store_col="store", direction="past").fit(history), directory / MODEL_NAME)
    sales.loc[sales.unique_id.isin(["item_29", "item_36"]) & (sales.ds >= nights[3]), "y"] = 0
    for night in nights:
        sales[(sales.ds == night) & (sales.y > 0)].to_csv(directory / f"till_{night}.csv", index=False)
    return nights


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_directory", type=Path, help="where the simulated inputs and the results go")
    directory = parser.parse_args().output_directory
    directory.mkdir(parents=True, exist_ok=True)
    for night in simulate_retailer(directory):
        alerts = run_night(directory, night)
        print(f"{night}: {len(alerts)} out of stock")
    print(alerts.to_string(index=False, float_format="{:.2f}".format))


if __name__ == "__main__":
    main()
