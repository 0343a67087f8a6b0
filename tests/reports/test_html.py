import html
import re
import subprocess

from libaudit.reports.html_report import render_html
from tests.support.reports import a_finding, a_report
from tests.support.tools import offline, tool


def test_the_page_works_offline_in_a_browser(tmp_path):
    odd = "<i>odd</i> & \"quoted'"
    findings = [a_finding("alpha"), a_finding(odd, "libiomp5.so"), a_finding("beta", severity="note")]
    page = tmp_path / "report.html"
    page.write_text(render_html(a_report(*findings)))
    browser = [tool("chromium"), "--headless", "--no-sandbox", "--disable-gpu", "--enable-logging=stderr"]
    browser += [f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom", f"{page.as_uri()}?q=LIBIOMP+llvm"]

    shown = subprocess.run(offline(*browser), capture_output=True, text=True, timeout=120, check=True)

    assert "CONSOLE" not in shown.stderr
    assert not re.search(r"""\b(src=|href="[^#]|url\(|@import)""", page.read_text())
    assert '<output id="count">1 of 3</output>' in shown.stdout
    (found,) = re.findall(r'<details class="library" data-words="([^"]*)">', shown.stdout)
    assert "libiomp5.so" in found
    assert "<i>" not in re.sub(r'="[^"]*"', "", shown.stdout)
    assert f"importing {odd} aborts" in html.unescape(shown.stdout)
    assert (shown.stdout.count('class="edge error"'), shown.stdout.count('class="edge "')) == (2, 1)
