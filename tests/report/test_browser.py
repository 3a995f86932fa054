"""Render a report in Chromium: at desktop and phone widths, in dark mode, and as a PDF."""

import base64
import os
import re
import shlex
import shutil
import subprocess

import pytest

from tests.report.helpers import extract_commands, extract_files, read_report
from tests.running import ROOT

pytestmark = pytest.mark.browser

MANY_KEYS = {
    "variables": [3, 4],
    "focal_sets": [2, 3],
    "resolution": [10**9 + 1, 10**12],
    "structure": ["random", "network"],
    "family": ["non-dogmatic", "arbitrary"],
    "rule": ["composition", "d-composition"],
    "coherence": ["projective", "none"],
    "statements": ["elementary", "sets"],
}
LONG_FORMULA = " and ".join(["independent(a _|_ b)"] * 5) + " => independent(a _|_ b | C)"
SCREEN_WIDTHS = [320, 360, 449, 577, 705, 768, 833, 844, 900]
# Returns each number whose characters lie on several lines, and each table cell that is cut off.
LAYOUT_FAULTS_SCRIPT = """
    const faults = [], walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
    while (walker.nextNode()) {
        const node = walker.currentNode, range = document.createRange();
        if (node.parentElement.closest('svg, .file')) continue;
        for (const match of node.data.matchAll(/(?<![\\w/:-])[+-]?\\d[\\d,.]*(e-?\\d+)?%?(?![\\w-])/g)) {
            range.setStart(node, match.index);
            range.setEnd(node, match.index + match[0].length);
            if (new Set([...range.getClientRects()].map(box => box.top)).size > 1) faults.push(match[0]);
        }
    }
    for (const cell of document.querySelectorAll('td')) {
        const right = (cell.closest('.long') || document.body).getBoundingClientRect().right;
        if (cell.getBoundingClientRect().right > right + 1) faults.push(cell.textContent);
    }
    return faults"""
BOXES_FUNCTION = """const boxes = (root, selector) => [...root.querySelectorAll(selector)]
    .map(element => element.getBoundingClientRect()).filter(box => box.width);"""


@pytest.fixture(scope="module")
def browser():
    from selenium import webdriver

    binary, driver = shutil.which("chromium") or shutil.which("google-chrome"), shutil.which("chromedriver")
    assert binary and driver, "install Chromium; on Debian: apt-get install chromium chromium-driver"
    options = webdriver.ChromeOptions()
    options.binary_location = binary
    flags = "headless disable-gpu disable-quic no-first-run disable-sync"
    flags += " disable-background-networking disable-component-update"
    for flag in [*flags.split(), "host-resolver-rules=MAP * ~NOTFOUND", *["no-sandbox"] * (os.geteuid() == 0)]:
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as session:
        yield session


@pytest.fixture(scope="module")
def layout_edge_cases(run, tmp_path_factory):
    """Long names, negative figures, equal series, many settings, keys and statements, and a long command."""
    names = ("serial", "diverging", "converging", "six-nodes")
    experiments = {
        "files": {"study": "markov", "network": [ROOT / "data" / f"{name}.bif" for name in names]},
        "equal": {"study": "markov", "graphs": "all", "nodes": [2, 3], "resolution": [100, 1000]},
        "many": {"study": "bayes-ball", "models": 5, "nodes": 3, "resolution": range(4, 24), "zeros": [0, 0.1, 0.2]},
        "broad": {"study": "criteria", "models": 20, "paired": list(MANY_KEYS)} | MANY_KEYS,
        "millions": {"study": "criteria", "models": 1000, "variables": 6, "family": "simple", "keep": "none"},
        "levels": {"study": "sampling", "models": 60, "nodes": 4, "states": 4, "rows": [300, 400]}
        | {"test": ["calibrated", "g2"]},
        "guess": {"study": "bayes-ball", "models": 30, "nodes": 5, "conjectures": {"meet": LONG_FORMULA}},
    }
    run({"experiments": experiments}, directory := tmp_path_factory.mktemp("layout_edge_cases"), report=True)
    return directory


def set_screen_width(browser, width):
    metrics = {"width": width, "height": 700, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)


def open_report(browser, directory, width=1200, scheme="light"):
    set_screen_width(browser, width)
    browser.execute_cdp_cmd(
        "Emulation.setEmulatedMedia", {"features": [{"name": "prefers-color-scheme", "value": scheme}]}
    )
    browser.get((directory / "report.html").as_uri())
    return lambda script: browser.execute_script(BOXES_FUNCTION + script)


def test_report_is_self_contained(browser, mixed):
    browser.get_log("performance")
    run_script = open_report(browser, mixed)
    messages = [entry["message"] for entry in browser.get_log("performance")]
    requests = [message for message in messages if "Network.requestWillBeSent" in message]
    assert requests
    assert not [request for request in requests if re.search(r'"url":"(?!file:|data:|chrome)', request)]
    assert browser.get_log("browser") == []
    widths = dict(
        run_script("return [...document.querySelectorAll('figure')].map(f => [f.id, boxes(f, 'svg')[0].width])")
    )
    expected = {"coarse-unfaithful-by-resolution", "coarse-gaps", "criteria-only_factorizes-by-rule"}
    assert min(widths[name] for name in expected) > 300
    assert "asia-unfaithful-model" in widths
    figure, table = run_script("return boxes(document.getElementById('coarse/unfaithful'), 'figure, table')")
    assert table["left"] > figure["right"]
    assert abs(table["top"] - figure["top"]) < 20
    copied = run_script("return document.querySelector('.file pre').innerText")
    assert copied == extract_files(read_report(mixed))["rerun.toml"]
    saved = run_script("return document.querySelector('.file a').href").partition(",")[2]
    assert base64.b64decode(saved).decode() == copied


def test_figure_labels_and_points_do_not_overlap(browser, mixed, layout_edge_cases):
    for directory in (mixed, layout_edge_cases):
        overlapping_figures = open_report(browser, directory)("""
            const meet = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom - 2 && b.top < a.bottom - 2;
            return [...document.querySelectorAll('.rate figure')].filter(figure => {
                const [frame] = boxes(figure, 'svg'), texts = boxes(figure, 'text');
                const cut = box => box.left < frame.left - 1 || box.right > frame.right + 1 || box.top < frame.top - 1;
                return texts.some((a, i) => cut(a) || texts.slice(0, i).some(b => meet(a, b)));
            }).map(figure => figure.id)""")
        assert overlapping_figures == []
    run_script = open_report(browser, layout_edge_cases)
    for name, count in (("files-cells_saved-by-network", 4), ("equal-cells_saved-by-nodes", 4)):
        points, (frame,) = run_script(f"""const figure = document.getElementById('{name}');
            return [boxes(figure, '[clip-path] > use'), boxes(figure, 'svg')]""")
        assert len({(round(point["x"] / 4), round(point["y"] / 4)) for point in points}) == count
        assert all(frame["left"] < point["x"] < frame["right"] for point in points)
    rates = run_script("return document.getElementById('files/cells_saved').innerText")
    assert re.search(r"converging.bif\s+1\s+-50%\s+exact", rates)


def test_report_fits_a_phone_screen(browser, mixed, layout_edge_cases):
    for directory in (mixed, layout_edge_cases):
        run_script = open_report(browser, directory, width=375)
        assert run_script("return document.documentElement.scrollWidth") <= 375
        assert run_script("return Math.max(...boxes(document, 'td, svg, pre').map(box => box.right))") <= 375
        assert run_script("return boxes(document, '.verdict')[0].bottom") < 250


def test_numbers_stay_whole_and_columns_stay_visible(browser, mixed, layout_edge_cases):
    for directory in (mixed, layout_edge_cases):
        run_script = open_report(browser, directory)
        for width in SCREEN_WIDTHS:
            set_screen_width(browser, width)
            assert run_script(LAYOUT_FAULTS_SCRIPT) == [], width
            assert run_script("return document.documentElement.scrollWidth") <= width


def test_each_finding_links_to_its_evidence(browser, layout_edge_cases):
    run_script = open_report(browser, layout_edge_cases)
    assert run_script("return [...document.querySelectorAll('.findings li')].every(item => item.querySelector('a'))")
    targets = run_script("""return [...document.querySelectorAll('.findings a')].map(link => {
        link.click();
        const target = document.querySelector(':target');
        return [link.closest('li').innerText, target.innerText, target.getBoundingClientRect().top];
    })""")
    assert len(targets) > 15
    for finding, evidence, top in targets:
        assert abs(top) < 5
        assert (
            re.match("The conjecture “(meet)”|([^:]*)", finding).group(0).split("“")[-1].strip("”").lower()
            in evidence.lower()
        )
    assert LONG_FORMULA.rpartition("=>")[2] in targets[-1][0]


def test_experiment_opens_with_its_subject_and_terms_are_defined(browser, mixed):
    run_script = open_report(browser, mixed)
    introductions = run_script("return [...document.querySelectorAll('section h2 + p')].map(p => p.innerText)")
    assert "Bayesian network" in introductions[0]
    assert all(text in introductions[3] for text in ("belief function", "neither implies the other"))
    assert {"m", "Q", "▷", "axis"} <= set(
        run_script("return [...document.querySelectorAll('dt')].map(e => e.innerText)")
    )


def test_sampling_figure_marks_the_level(browser, layout_edge_cases):
    run_script = open_report(browser, layout_edge_cases)
    details = "document.getElementById('levels/false_rejection')"
    assert "level alpha = 5%" in run_script(f"return {details}.querySelector('svg').textContent")
    rows = run_script(f"return [...{details}.querySelectorAll('tbody tr')].map(row => row.textContent)")
    assert ["g2" in row for row in rows] == [row.endswith("yes") for row in rows] == [False, True] * 2
    findings = run_script("return [...document.querySelectorAll('.findings')].map(list => list.innerText).join()")
    assert "The level alpha = 5% is exceeded in 2 of 4 settings (settings 1 and 3)" in findings
    assert "never clearly exceeded with test = calibrated" in findings


def test_colors_follow_the_color_scheme(browser, mixed):
    script = """const of = selector => getComputedStyle(document.querySelector(selector));
        return [of('body').backgroundColor, of('body').color, of('.rate text').fill, of('.model text').fill]"""
    for scheme in ("light", "dark"):
        colors = open_report(browser, mixed, scheme=scheme)(script)
        background, *foregrounds = (sum(map(int, re.findall(r"\d+", color))) > 384 for color in colors)
        assert background == (scheme == "light")
        assert foregrounds == [not background] * 3


def test_printed_report_contains_all_rows_files_and_commands(browser, mixed, layout_edge_cases, tmp_path):
    assert shutil.which("pdftotext"), "install Poppler; on Debian: apt-get install poppler-utils"
    for directory in (mixed, layout_edge_cases):
        run_script = open_report(browser, directory, scheme="dark")
        pdf = browser.execute_cdp_cmd("Page.printToPDF", {"paperWidth": 8.27, "paperHeight": 11.69})["data"]
        (tmp_path / "a4.pdf").write_bytes(base64.b64decode(pdf))
        pdf_text = subprocess.run(
            ["pdftotext", "-raw", tmp_path / "a4.pdf", "-"], capture_output=True, text=True
        ).stdout
        rows = run_script("return [...document.querySelectorAll('tbody tr')].map(row => row.textContent)")
        lines = [line for text in extract_files(read_report(directory)).values() for line in text.split("\n")]
        compact_text = re.sub(r"\s", "", pdf_text)
        assert len(rows) > 100
        assert not [text for text in rows + lines if re.sub(r"\s", "", text) not in compact_text]
        printed_lines = pdf_text.replace("\f", "").replace("\\\n", "").split("\n")
        printed = [shlex.split(line) for line in printed_lines if re.match(r"pipeline \w+ (?!DIR)", line)]
        commands = extract_commands(read_report(directory))
        assert [command for command in commands if command not in printed] == []
    assert any(len(argument) > 120 for command in commands for argument in command)
