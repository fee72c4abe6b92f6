"""A fit's options: from a Python function's keywords or from the site file, and checked alike."""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import MISSING, dataclass, fields
from datetime import date
from os import PathLike
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, ClassVar, Self, get_args, get_type_hints

import msgspec

from herdstream.models.units import SECOND_US
from herdstream.records.errors import InputError
from herdstream.records.site.settings import Site
from herdstream.records.site.sources import duration_s

MOST_DURATION_S = 3660 * 86_400
# An option that is repeated for each of several is named for one.
_FLAGS = {
    "animals": "animal",
    "classes": "class",
    "interactions": "interaction",
    "log_traits": "log_trait",
    "rasters": "raster",
    "splits": "split",
    "targets": "target",
    "trait_columns": "trait_column",
    "use_traits": "trait",
}


def flag(key: str) -> str:
    """The command's option for a keyword."""
    return "--" + _FLAGS.get(key, key).replace("_", "-")


@dataclass(frozen=True, kw_only=True)
class FitSettings:
    """A subclass has a field for each keyword, and its type says how a value is read.

    Names are a `tuple[str, ...]`, a file or table allows `Path`, and a time is a `str`.
    """

    # The least and the most of numbers, and the words that may be given.
    RANGES: ClassVar[Mapping[str, tuple[float, float]]] = {}
    CHOICES: ClassVar[Mapping[str, Collection[str]]] = {}

    seed: int = 0

    def __post_init__(self) -> None:
        for key, (least, most) in {**self.RANGES, "seed": (0, 2**32 - 1)}.items():
            if (value := getattr(self, key)) is not None and not least <= value <= most:
                allowed = f"{least:,} or more" if most == math.inf else f"from {least:,} to {most:,}"
                raise InputError(f"{flag(key)} must be {allowed}, not {value}")
        for key, choices in self.CHOICES.items():
            if (value := getattr(self, key)) is not None and value not in choices:
                raise InputError(f"{flag(key)} must be one of {', '.join(choices)}, not {value!r}")

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> Self:
        """From those of a function's arguments that are fields. None stands for the default."""
        given = [(key, hint, keywords.get(key)) for key, hint in cls._hints().items()]
        return cls(**{key: _tidied(hint, value) for key, hint, value in given if value is not None})

    @classmethod
    def of_site(cls, kind: str, keys: Mapping[str, Any], site: Site) -> Self:
        """From the keys of `[refit.KIND]`. Paths are taken from the site file's folder."""

        def as_path(_: type, value: Any) -> Path:
            if not isinstance(value, str):
                raise TypeError("Expected the path of a file")
            return site.folder / value

        hints, given = cls._hints(), {}
        for key, value in keys.items():
            if key not in hints:
                raise InputError(
                    f"refit.{kind}.{key}: there is no such key. The fit's keys are {', '.join(hints)}"
                )
            try:
                wanted = Path if Path in _allowed(hints[key]) else hints[key]
                given[key] = msgspec.convert(msgspec.to_builtins(value), wanted, dec_hook=as_path)
            except msgspec.ValidationError as error:
                raise InputError(f"refit.{kind}.{key}: {error}") from None
        return cls.of(given)

    @classmethod
    def _hints(cls) -> dict[str, Any]:
        hints = get_type_hints(cls)
        return {each.name: hints[each.name] for each in fields(cls)}

    def given(self) -> dict[str, Any]:
        """What differs from the defaults, for the record of a fit. The seed is recorded apart."""
        defaults = {
            each.name: each.default if each.default_factory is MISSING else each.default_factory()
            for each in fields(self)
        }
        return {
            key: value
            for key, value in vars(self).items()
            # A data frame cannot be compared with None.
            if key != "seed" and value is not None and (defaults[key] is None or value != defaults[key])
        }

    def microseconds(self, key: str) -> int | None:
        """Of a length of time such as "6h"."""
        if (text := getattr(self, key)) is None:
            return None
        seconds = duration_s(str(text), flag(key))
        if not 0.01 <= seconds <= MOST_DURATION_S:
            raise InputError(f"{flag(key)} must be from 0.01s to 3660d, not {text}")
        return round(seconds * SECOND_US)


def _allowed(hint: Any) -> tuple[Any, ...]:
    return get_args(hint) if isinstance(hint, UnionType) else (hint,)


def _tidied(hint: Any, value: Any) -> Any:
    allowed = _allowed(hint)
    if tuple[str, ...] in allowed:
        is_one = isinstance(value, str) or not isinstance(value, Iterable)
        return tuple(dict.fromkeys(map(str, [value] if is_one else value)))
    if Path in allowed and isinstance(value, str | PathLike):
        return Path(value)
    if dict[str, str] in allowed:
        return {str(key): str(each) for key, each in value.items()}
    if set(allowed) <= {str, NoneType}:
        return value.isoformat() if isinstance(value, date) else str(value)
    return value
