"""Check what users write, and name each mistake."""

import json
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from sdm_gym.checks import check_names


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise ValueError(f"{path} is not valid TOML in UTF-8: {error}") from None


def _as_json(value: Any) -> Any:
    def to_list(item: Any) -> Any:
        if not hasattr(item, "tolist"):
            raise ValueError(f"{item!r} is not plain data, so it cannot be stored with a run")
        return item.tolist()

    return json.loads(json.dumps(value, default=to_list))


Keywords = Annotated[dict[str, Any], BeforeValidator(_as_json)]


class Section(BaseModel):
    """A table of a TOML file. No value is converted to another type, and no key is ignored."""

    model_config = ConfigDict(strict=True, frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, data: Any) -> Any:
        if isinstance(data, Mapping):
            check_names(data, cls.model_fields, "key")
        return data

    @classmethod
    def parse(cls, data: Mapping[str, Any], source: object = None) -> Self:
        """Build from plain data, or raise a ValueError with a line for each mistake."""
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            lines = [_describe(mistake, source) for mistake in error.errors()]
            raise ValueError("\n".join(lines)) from None


def _describe(mistake: Any, source: object) -> str:
    place = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in mistake["loc"])
    if mistake["type"] == "value_error":
        problem = str(mistake["ctx"]["error"])
    elif mistake["type"] == "missing":
        problem = "this key is required"
    else:
        expected = "a table" if mistake["type"] in ("model_type", "dict_type") else None
        rule = f"should be {expected}" if expected else mistake["msg"].removeprefix("Input ")
        problem = f"{rule}, not {mistake['input']!r}"
    return ": ".join(str(part) for part in (source, place.lstrip("."), problem) if part)
