"""What `lyakit train` reads: which network to train, and on which mocks."""

from pydantic import Field

from lyakit._support.config import InputFile
from lyakit.model.geometry_choice import UsesGeometry
from lyakit.model.quality import Quality
from lyakit.networks.training import Schedule


class Recipe(UsesGeometry):
    """The settings for training a network.

    Attributes:
        fitter: the name of a fitter that is a network.
        ranges: bounds by parameter, in place of those of its default prior.
        quality: the spectra that the network is for.
        rough: the share of mocks that have a second line, absorption lines and extra blur. For a
            network that is told the misfit, it is a share of those that have some.
        lookalikes: geometries that make lines like real ones. With these, what the network says of
            a line that has misfit is corrected by the likelihood, which takes much longer.
        start: a network of the same shape to go on from, in place of random weights.
        reuse: how many times each mock is trained on.
        sharpening: what a posterior's widths are divided by. It takes no part in the training,
            so a change reuses the checkpoint.
    """

    fitter: str
    seed: int = Field(1, ge=0)
    ranges: dict[str, tuple[float, float]] = Field({})
    quality: list[Quality] = Field(min_length=1)
    rough: float = Field(0.3, ge=0, le=1)
    lookalikes: list[str] = Field([])
    start: InputFile | None = None
    reuse: int = Field(2, ge=1, le=16)
    sharpening: float = Field(1.0, ge=0.5, le=2)
    network: Schedule = Schedule()
