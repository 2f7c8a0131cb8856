import pytest

from swarm.checkpoints.open import open_checkpoint
from swarm.errors import ModelError


@pytest.fixture
def refusal():
    """The message with which a model is refused, checked to be one line with a cause and a fix."""

    def refusal(model):
        with pytest.raises(ModelError) as caught:
            open_checkpoint(model)
        (line,) = str(caught.value).splitlines()
        assert "; " in line
        return line

    return refusal
