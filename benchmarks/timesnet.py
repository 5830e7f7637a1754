"""PyPOTS' TimesNet, the most accurate imputer in FreshRetailNet-50K's paper."""

import numpy as np
import torch
from hourly_tasks import COVARIATES, SCORED_HOURS, WINDOW_DAY_COUNT, HourlyPanel
from numpy.typing import NDArray
from pypots.imputation import TimesNet
from pypots.nn.modules.loss import MSE

# The network of the paper's baseline, which is trained for five epochs on all stores.
NETWORK_PARAMETERS = {"n_layers": 2, "top_k": 7, "d_model": 64, "d_ffn": 32, "n_kernels": 5}
EPOCH_COUNT = 3
# The paper uses 128, which would give a small sample only a few gradient steps.
BATCH_SIZE = 4


def recover_demand(panel: HourlyPanel, is_masked: NDArray) -> NDArray:
    """Impute 30-day windows of the scored hours from the sales, the covariates and the hour of the day."""
    torch.manual_seed(0)
    torch.set_num_threads(1)
    sales = np.where(panel.is_stockout | is_masked, np.nan, panel.sales)
    hour = np.broadcast_to(np.arange(24), sales.shape)
    features = np.stack([sales, hour, *(panel.reshape(panel.table[name]) for name in COVARIATES)], axis=-1)
    scored = features[SCORED_HOURS]
    windows = np.ma.masked_invalid(scored.reshape(-1, WINDOW_DAY_COUNT * scored.shape[2], scored.shape[3]))
    # Each window is standardised here, because with apply_nonstationary_norm=True PyPOTS 1.5 computes the
    # training loss between values on different scales.
    mean = windows.mean(axis=1, keepdims=True).filled(0)
    std = windows.std(axis=1, keepdims=True).filled(0) + 1e-3
    inputs = {"X": (windows.filled(np.nan) - mean) / std}
    # The default loss is the MAE, which estimates the median. That is 0 in most hours.
    options = {"batch_size": BATCH_SIZE, "training_loss": MSE, "device": "cpu", "verbose": False}
    model = TimesNet(*windows.shape[1:], epochs=EPOCH_COUNT, **NETWORK_PARAMETERS, **options)
    model.fit(inputs)
    demand = panel.sales.copy()
    demand[SCORED_HOURS] = (model.impute(inputs) * std + mean)[..., 0].clip(0).reshape(scored.shape[:3])
    return demand
