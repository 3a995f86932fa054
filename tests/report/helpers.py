"""Helpers that extract text, files and commands from an HTML report."""

import html
import re
import shlex

from typer.testing import CliRunner

from pipeline.cli import app


def read_report(directory):
    return (directory / "report.html").read_text(encoding="utf-8")


def strip_tags(markup):
    return html.unescape(re.sub(r"<[^>]+>", "", markup))


def extract_text(markup):
    markup = re.sub(r"(?s)<(style|svg).*?</\1>", "", markup)
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", markup)).split())


def extract_files(page):
    matches = re.findall(r'(?s)<div class="file" data-name="([^"]*)">.*?<pre>\n(.*?)</pre>', page)
    return {html.unescape(name): html.unescape(text) for name, text in matches}


def extract_commands(page):
    blocks = re.findall(r'(?s)<pre class="command"><code>(.*?)</code>', page)
    scripts = (strip_tags(block).replace("\\\n", "") for block in blocks)
    return [shlex.split(line) for script in scripts for line in script.split("\n")]


def run_cli(*arguments):
    """Run a command in this process and return its standard output."""
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout
