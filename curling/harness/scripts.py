"""The baselines as models."""

from curling.baselines import script
from labkit.models import BASELINE_PREFIX, Model


def with_baseline(model: Model) -> Model:
    """The model, with its script as its function if its name is that of a baseline."""
    if model.function or not model.name.startswith(BASELINE_PREFIX):
        return model
    throw = script(model.name.removeprefix(BASELINE_PREFIX))
    return Model(model.name, function=throw, price=model.price, version="1")
