"""The report in a browser, and the LaTeX twins under pdflatex, with awkward names throughout."""

import os
import subprocess

import pandas as pd
import pytest
from selenium import webdriver
from selenium.webdriver.support.wait import WebDriverWait

from helpers import needs, run_in_process
from reconbench.data import synthetic
from reconbench.geometry.mesh_files import write_mesh
from reconbench.reporting.latex import latex

NOVEL = """<img src=x onerror=document.title=1> 50% & $_{#}^~ "é" 椅子"""
CLASSES = {"table": "tables", "chair": "=1+1", "sofa": NOVEL}
OFFLINE = "--disable-quic --no-first-run --disable-background-networking --disable-component-update"


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    for entry in synthetic.catalogue():
        if entry.category in CLASSES:
            path = folder / "R&D_meshes" / CLASSES[entry.category] / f"{entry.id}.ply"
            write_mesh(path, synthetic.load(entry))
    config = {"preset": "smoke", "dataset": folder / "R&D_meshes", "novel_classes": [NOVEL]}
    config |= {"methods": "gin,onet,ifnet,ifnet-published,curriculum,input,xnerf,splat"}
    config |= {"tracking_uri": "http://me:secret@127.0.0.1:1"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RECONBENCH_CACHE", str(folder / "cache"))
        run_in_process(folder, config)
        return run_in_process(folder, config, "report.html")


@pytest.fixture(scope="module")
def browser(results):
    options = webdriver.ChromeOptions()
    options.binary_location = needs("chromium")
    flags = ["--headless", "--disable-sync", "--enable-unsafe-swiftshader", *OFFLINE.split()]
    for flag in flags + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    with webdriver.Chrome(options, webdriver.ChromeService(needs("chromedriver"))) as driver:
        driver.get((results / "report.html").as_uri())
        yield driver


def each(browser, selector, value="textContent"):
    script = f"return [...document.querySelectorAll(arguments[0])].map(x => x.{value})"
    return browser.execute_script(script, selector)


def resize(browser, width):
    metrics = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)


def test_it_opens_with_the_claims_and_shows_what_the_files_hold(browser, results):
    sections = "claims table1 table2 voxels points few_shot convergence robustness scenes repeating"
    assert each(browser, "section", "id") == sections.split()
    claims = pd.read_csv(results / "claims.csv")
    assert each(browser, ".claims .verdict") == claims["verdict"].tolist()
    gin = pd.read_csv(results / "table1.csv", index_col=0).loc["gin"]
    shown = "{novel_cd:.3f} [{novel_cd_low:.3f}, {novel_cd_high:.3f}]".format(**gin)
    assert shown in each(browser, "#table1 .beside > div td")
    assert "0.056" in each(browser, "#table1 aside td")
    assert len(each(browser, ".plot")) == 5 and all(each(browser, "img", "naturalWidth"))


def test_its_cases_are_the_median_the_best_and_the_worst(browser, results):
    scores = pd.read_csv(results / "scores/table1_shapes.csv").query("role == 'novel'")
    order = scores.groupby("shape")["cd"].mean().sort_values().index
    names = [title.rpartition(", ")[2] for title in each(browser, "#table1 .case h4 span")]
    assert names == [order[len(order) // 2], order[0], order[-1]]


def test_it_needs_nothing_else_and_gives_nothing_away(browser, results):
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []
    assert NOVEL in each(browser, "#table1 details td") and browser.title == "reconbench report"
    text = each(browser, "main")[0]
    assert "secret" not in text and str(results.parent) not in text and "R&D_meshes" in text
    assert (results / "report.html").stat().st_size < 25e6


@pytest.mark.parametrize("width", [360, 1366])
def test_only_tables_and_plots_scroll_sideways(browser, width):
    resize(browser, width)
    assert each(browser, "html", "scrollWidth")[0] <= width


def test_dragging_one_mesh_turns_them_all(browser):
    resize(browser, 1366)
    browser.execute_script("document.querySelector('#points .case button').click()")
    panels = len(each(browser, "dialog figure"))
    wait = WebDriverWait(browser, 120)
    wait.until(lambda _: sum(each(browser, ".scene", "on !== undefined")) == panels > 4)
    kinds = each(browser, ".scene", "data[0].type")
    assert kinds == ["scatter3d", *["mesh3d"] * (panels - 1)]
    assert all(
        0.2 < x < 0.9 for x in each(browser, ".scene", "data[0].x.reduce((a, b) => Math.max(a, b))")
    )
    drag = webdriver.ActionChains(browser).click_and_hold(
        browser.find_element("class name", "scene")
    )
    drag.move_by_offset(20, 0).pause(0.3).move_by_offset(20, 0).pause(0.3).release().perform()

    def have_turned_alike(_):
        eyes = each(browser, ".scene", "layout.scene.camera.eye.x")
        return abs(eyes[0]) > 0.1 and eyes == pytest.approx([eyes[0]] * panels)

    wait.until(have_turned_alike)
    assert browser.get_log("browser") == []


def test_the_latex_twins_compile_whatever_the_names(results, tmp_path):
    names = ["*a", "[b]", "c\\d--e`f", "Łódź ß ą", "<|>", "\n\n😀\x00", "%"]
    (tmp_path / "names.tex").write_text(latex([[name] for name in names], " ".join(names)))
    twins = [*sorted(results.glob("*.tex")), tmp_path / "names.tex"]
    assert len(twins) == 10
    body = "".join(f"{twin.read_text()}\\clearpage\n" for twin in twins)
    (tmp_path / "all.tex").write_text(
        f"\\documentclass{{article}}\\usepackage{{booktabs,graphicx}}\\begin{{document}}\n"
        f"{body}\\end{{document}}"
    )
    command = [needs("pdflatex"), "-interaction=nonstopmode", "-halt-on-error", "all.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert "Float too large" not in done.stdout
    assert "Missing character" not in (tmp_path / "all.log").read_text(errors="replace")
