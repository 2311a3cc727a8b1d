"""Reads the catalog's TOML files."""

import tomllib
from pathlib import Path
from typing import TypeVar

import msgspec

Table = TypeVar("Table")


def read_table(name: str, table_type: type[Table]) -> Table:
    text = (Path(__file__).parent / "data" / f"{name}.toml").read_text(encoding="utf-8")
    return msgspec.convert(tomllib.loads(text), table_type)
