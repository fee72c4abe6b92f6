"""A fit's options as the site file's schedule gives them."""

from pathlib import Path
from typing import Any, TypeVar

import msgspec

from herdstream.records.errors import InputError
from herdstream.records.site.settings import Site

Settings = TypeVar("Settings")


def from_site(kind_of_settings: type[Settings], kind: str, given: dict[str, Any], site: Site) -> Settings:
    """A dataclass or Struct from the keys of `[refit.KIND]`. Paths are taken from the site file's folder."""
    names = [field.name for field in msgspec.inspect.type_info(kind_of_settings).fields]  # type: ignore[attr-defined]
    for key in given.keys() - set(names):
        raise InputError(f"refit.{kind}.{key}: there is no such key. The fit's keys are {', '.join(names)}")

    def as_path(wanted: type, value: Any) -> Path:
        if wanted is not Path or not isinstance(value, str):
            raise TypeError(f"Expected {wanted.__name__}")
        return site.folder / value

    try:
        return msgspec.convert(given, kind_of_settings, dec_hook=as_path)
    except msgspec.ValidationError as error:
        raise InputError(f"refit.{kind}: {error}") from None
