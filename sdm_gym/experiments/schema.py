"""Check what users write, and name each mistake."""

import json
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator


def check_names(names: Iterable[str], valid: Iterable[str], kind: str) -> None:
    """Refuse the first name that is not valid, and suggest the nearest one that is."""
    choices = list(valid)
    for name in names:
        if name not in choices:
            nearest = get_close_matches(str(name).lower(), choices, n=1, cutoff=0)
            advice = f"did you mean {nearest[0]!r}? Valid: {', '.join(choices)}" if choices else ""
            raise ValueError(f"unknown {kind} {name!r}; {advice or 'there are none'}")


def _as_json(value: Any) -> Any:
    def to_list(item: Any) -> Any:
        if not hasattr(item, "tolist"):
            raise ValueError(f"{item!r} is not plain data, so it cannot be stored with a run")
        return item.tolist()

    return json.loads(json.dumps(value, default=to_list))


Keywords = Annotated[dict[str, Any], BeforeValidator(_as_json)]


class Table(BaseModel):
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
