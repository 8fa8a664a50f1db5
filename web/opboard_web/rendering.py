"""The templates, and the files that they refer to."""

import hashlib
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import jinja2

from opboard.analysis.causes import commits_link
from opboard.gate_report import tally
from opboard.models import FAILURES, dumps
from opboard_web import commands, failures, figures, formats, links

STATIC = Path(__file__).with_name("static")
# The address changes with the files, so that browsers may keep them for good.
_CONTENT = b"".join(file.read_bytes() for file in sorted(STATIC.iterdir())) + version("plotly").encode()
STATIC_URL = f"/static/{hashlib.sha256(_CONTENT).hexdigest()[:12]}"


def plotly_script() -> Path:
    """Found without importing the package, which is slow."""
    spec = find_spec("plotly")
    assert spec and spec.origin
    return Path(spec.origin).with_name("package_data") / "plotly.min.js"


TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("opboard_web"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
TEMPLATES.globals.update(
    links=links, commands=commands, static=STATIC_URL, FAILURES=FAILURES, commits_link=commits_link, tally=tally
)
TEMPLATES.globals.update(MEASURE_NAMES=formats.MEASURE_NAMES, SYMBOLS=figures.SYMBOLS, COLOURS=figures.COLOURS)
_FILTERS = "age count duration failing fastest measure moment number rate revision share short_dtype some text"
TEMPLATES.filters.update({name: getattr(formats, name) for name in _FILTERS.split()}, first_line=failures.first_line)
TEMPLATES.tests["partial"] = formats.is_partial
TEMPLATES.policies["json.dumps_function"] = lambda value, **_: dumps(value).decode()


def render(template: str, /, **context: Any) -> str:
    return TEMPLATES.get_template(template).render(context)


def compile_templates() -> None:
    """So that no page's first visitor waits for it."""
    for name in TEMPLATES.list_templates():
        TEMPLATES.get_template(name)
