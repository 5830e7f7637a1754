"""Correct simulated sales, print the detected stockouts and the recovered demand, and plot one series."""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt

from skstockout import StockoutCorrector
from skstockout.datasets import make_sales
from skstockout.plotting import plot_series

PLOTTED_SERIES = "item_46"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image_path", type=Path, help="the output file of the plot, such as stockouts.png")
    image_path = parser.parse_args().image_path

    truth = make_sales(n_series=50, n_periods=180, sell_out_rate=0)
    sales = truth[["unique_id", "ds", "y", "promo"]]
    corrector = StockoutCorrector(covariates=["promo"])
    demand = corrector.fit_transform(sales).y

    is_flagged, is_out, events = corrector.predict(sales), truth.out_of_stock, corrector.events(sales)
    lost, added = (truth.demand - sales.y).sum(), demand - sales.y
    print(f"{sales.unique_id.nunique()} series, {sales.ds.nunique()} days, {(sales.y == 0).sum():,} zeros")
    true_positives, recovered = (is_flagged & is_out).sum(), added[is_out].sum()
    print(f"Found {len(events)} stockouts: {true_positives} of the {is_out.sum()} days out of stock,")
    print(f"  and {(is_flagged & ~is_out).sum()} days that were in stock")
    print(f"Recovered {recovered:,.0f} units on the days out of stock, where {lost:,.0f} were lost,")
    print(f"  and added {added[~is_out].sum():,.0f} on other days")
    print("\nThe costliest stockouts:")
    print(events.nlargest(5, "lost_units").round({"probability": 2, "lost_units": 0}).to_string(index=False))

    plot_series(corrector, sales, PLOTTED_SERIES)
    image_path.parent.mkdir(parents=True, exist_ok=True)
    plt.savefig(image_path, dpi=110)
    print(f"\nSaved a plot of {PLOTTED_SERIES} to {image_path}")


if __name__ == "__main__":
    main()
