"""The base of every group of options."""

from pydantic import BaseModel, ConfigDict


class Options(BaseModel):
    """Immutable and validated. A field's docstring is its line in `--help`.

    Values from the command line arrive as literal text, and each field's type converts its own.
    """

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )
