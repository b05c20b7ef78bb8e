"""The HTML around a page's data, with the styles, the scripts and Plotly put into it."""

import base64
import gzip
import json
from importlib.resources import files

from streammetrics.inputs.names import printable
from streammetrics.runtime.aliases import Json
from streammetrics.runtime.extras import needs_extra

_STYLES = ("theme", "layout", "answer", "controls", "tables", "live", "print")


def as_json(data: Json) -> str:
    return json.dumps(data, allow_nan=False, separators=(",", ":"))


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()


def document(title: str, entry: str, data: Json | None = None, refresh: int | None = None) -> str:
    """`entry` names the script to run. It gets `data`, or fetches it every `refresh` seconds."""
    with needs_extra("report"):
        import jinja2

        plotly = files("plotly") / "package_data" / "plotly.min.js"

    web = files("streammetrics.report") / "web"
    template: jinja2.Template = jinja2.Template(
        (web / "page.html").read_text("utf-8"), autoescape=True, undefined=jinja2.StrictUndefined
    )
    scripts = sorted((each for each in web.iterdir() if each.name.endswith(".js")), key=str)
    return template.render(
        title=printable(title),
        entry=entry,
        refresh=refresh,
        styles="\n".join((web / f"{name}.css").read_text("utf-8") for name in _STYLES),
        plotly=plotly.read_text("utf-8"),
        modules={
            script.name[:-3]: f"data:text/javascript;base64,{_base64(script.read_bytes())}"
            for script in scripts
        },
        # Packed, it is a quarter of the size, and no name in it can end its element.
        data=data and _base64(gzip.compress(as_json(data).encode(), 4, mtime=0)),
        answer=data,
    )
