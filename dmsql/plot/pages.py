"""Charts whose HTML keeps text as text.

Altair writes a chart's JSON inside a script element as it is, so a label that holds a closing
script tag would end the script, and the rest of the label would run as part of the page.
"""

import json
from typing import Any

import altair as alt

_HTML_RENDERERS = ("default", "html", "browser", "colab", "kaggle", "zeppelin", "olli")
_APART = {"scale": {"color": "independent", "fill": "independent"}}


class _Encoder(json.JSONEncoder):
    def encode(self, o: Any) -> str:
        return super().encode(o).replace("<", "\\u003c")


class _Escaping(alt.TopLevelMixin):
    def to_html(self, *arguments: Any, **options: Any) -> str:
        return super().to_html(*arguments, **_escaping(options))

    def save(self, *arguments: Any, **options: Any) -> None:
        super().save(*arguments, **_escaping(options))

    def _repr_mimebundle_(self, *arguments: Any, **options: Any) -> Any:
        renderer: Any = alt.renderers.get()
        if alt.renderers.active not in _HTML_RENDERERS:
            return super()._repr_mimebundle_(*arguments, **options)
        return renderer(self.to_dict(context={"pre_transform": False}), **_escaping({}))

    def __or__(self, other: Any) -> Any:
        return _Beside(hconcat=[self, other], resolve=_APART)

    def __and__(self, other: Any) -> Any:
        return _Above(vconcat=[self, other], resolve=_APART)


class Chart(_Escaping, alt.LayerChart):
    """What every chart of dmsql is."""


class _Beside(_Escaping, alt.HConcatChart):
    pass


class _Above(_Escaping, alt.VConcatChart):
    pass


def _escaping(options: dict[str, Any]) -> dict[str, Any]:
    return {**options, "json_kwds": {**(options.get("json_kwds") or {}), "cls": _Encoder}}
