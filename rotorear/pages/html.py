"""Self-contained HTML: everything is inline, and all text is escaped."""

import base64
from typing import Any

import jinja2

from rotorear.metrics import percent
from rotorear.runtime.version import __version__

COLOURS = ("#2563eb", "#ea580c", "#059669", "#9333ea", "#db2777", "#0891b2", "#a16207", "#475569")


def data_uri(content: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def render(package: str, template: str, **values: Any) -> str:
    """Fill in one of a package's templates, which may extend the shared ones."""
    loaders = [jinja2.PackageLoader(name) for name in (package, "rotorear.pages")]
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders),
        autoescape=jinja2.select_autoescape(["html"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["percent"] = percent
    text = environment.get_template(template).render(version=__version__, palette=COLOURS, **values)
    return text.encode(errors="replace").decode()  # a file name need not be valid Unicode
