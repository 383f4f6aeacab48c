"""What `calibrate` returns."""

from dataclasses import dataclass, field

from hcclang._results.base import Result


@dataclass(frozen=True, kw_only=True)
class CalibratedTime:
    """One measurement, beside its prediction."""

    #: The algorithm that is timed for it, or the kind of transfer.
    name: str
    bytes: int
    measured_us: float
    #: The prediction with the fitted figures, and its 90% range.
    time_us: float
    range_us: tuple[float, float]
    #: The prediction before the fit.
    before_us: float


@dataclass(frozen=True, kw_only=True)
class FittedFigure:
    """A figure that the fit has changed."""

    name: str
    unit: str
    before: float
    value: float
    #: The standard deviation of its logarithm: 0.1 means about 10% either way.
    spread: float
    #: Whether the times fix only its effect together with other figures.
    only_together: bool


@dataclass(frozen=True, kw_only=True)
class Calibration(Result):
    """A cluster's figures, fitted to measured times."""

    topology: str
    ranks: int
    target: str
    results: tuple[CalibratedTime, ...]
    fitted: tuple[FittedFigure, ...]
    #: The figures that these times cannot fix. They keep their values.
    not_fitted: tuple[str, ...]
    #: Which further measurements would fix the figures that matter most, as sentences.
    advice: tuple[str, ...]
    #: The standard deviation of the errors that remain.
    residual_percent: float
    warnings: tuple[str, ...]
    #: All of it, as the command prints it.
    text: str = field(repr=False)
