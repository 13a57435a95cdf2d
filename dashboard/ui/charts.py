"""Vega-Lite, written as plain specifications: Altair's validation would cost more than the rest of a page."""

from typing import Any

import pandas as pd
import streamlit as st

Spec = dict[str, Any]

# These read on both themes, and shapes repeat what the colours say. With one shape fewer, 56 series all differ.
COLOURS = ["#2f7ed8", "#e08a00", "#1fa27a", "#c263b5", "#8d8f96", "#a4713c", "#22a7c4", "#8a72e0"]
SHAPES = ["circle", "square", "triangle-up", "diamond", "cross", "triangle-down", "triangle-right"]
RED, GREY = "#e5484d", "#8d8f96"


def field(name: str, kind: str = "quantitative", **options: Any) -> Spec:
    return {"field": name, "type": kind, **options}


def layer(mark: str, only: str | None = None, style: Spec | None = None, **encoding: Any) -> Spec:
    """`only` is a Vega expression that picks the layer's rows. Stored text goes into data, never into expressions."""
    transform = [{"filter": only}] if only else []
    return {
        "mark": {"type": mark, "aria": mark == "text", **(style or {})},
        "transform": transform,
        "encoding": encoding,
    }


def by_series(name: str, series: list[str], columns: int = 2) -> Spec:
    """Colour and shape. The same `series` give the same looks in every chart."""
    legend = {"orient": "bottom", "title": None, "columns": columns, "labelLimit": 170, "symbolOpacity": 1}
    return {
        channel: field(name, "nominal", scale={"domain": series, "range": looks}, legend=legend)
        for channel, looks in (("color", COLOURS), ("shape", SHAPES))
    }


def tooltip(*names: str) -> list[Spec]:
    return [field(name, "nominal") for name in names]


def draw(data: pd.DataFrame, layers: list[Spec], name: str, height: int) -> None:
    same_tab = {"embedOptions": {"loader": {"target": "_self"}}}  # for the points that are links
    st.vega_lite_chart(data, {"layer": layers, "height": height, "usermeta": same_tab}, width="stretch", alt=name)


def preload() -> None:
    """Has the browser load Vega while the first page is being read, rather than at the first chart."""
    st.vega_lite_chart({"data": {"values": [{}]}, "mark": "point"}, width=10, height=10)
