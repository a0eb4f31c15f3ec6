#!/usr/bin/env python3
"""Writes reports/model/result.schema.json from the dataclasses of a Result."""

import json
from pathlib import Path

import msgspec

from unwind_audit.reports.model.result import SCHEMA_VERSION, Result

TARGET = Path(__file__).resolve().parents[1] / "reports/model/result.schema.json"


def schema() -> str:
    generated = msgspec.json.schema(Result)
    result = generated["$defs"]["Result"]
    result["required"].insert(0, "schema_version")
    result["properties"]["schema_version"] = {"const": SCHEMA_VERSION}
    head = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "A result of unwind-audit"}
    return json.dumps(head | generated, indent=1) + "\n"


if __name__ == "__main__":
    TARGET.write_text(schema())
