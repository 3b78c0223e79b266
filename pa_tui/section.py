"""What every table of settings shares."""

from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    """A field's description is its comment in the generated `config.toml`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
