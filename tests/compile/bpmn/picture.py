"""Draws a process with bpmn-js in a browser: `python -m tests.compile.bpmn.picture FILE PNG`."""

import html
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.node import node_modules
from tests.support.services import find_program

_PAGE = """<!doctype html><meta charset="utf-8">
<body style="margin: 0"><div id="canvas" style="height: 100vh"></div><pre id="found" hidden></pre>
<script src="%s"></script>
<script>
const viewer = new BpmnJS({container: '#canvas'});
viewer.importXML(%s).then(({warnings}) => {
  const texts = [...document.querySelectorAll('.djs-label')].filter((text) => text.textContent);
  found.textContent = JSON.stringify({
    warnings: warnings.map((warning) => warning.message),
    texts: texts.map((text) => {
      const {x, y, width, height} = text.getBoundingClientRect();
      const id = text.closest('[data-element-id]').dataset.elementId;
      const lines = [...text.children].map((line) => line.textContent);
      return {id, lines, box: [x, y, width, height]};
    }),
  });
});
</script>"""


def draw(xml, folder, *options):
    """What bpmn-js warned of, and each text as it was set."""
    viewer = node_modules() / "bpmn-js/dist/bpmn-viewer.production.min.js"
    page = folder / "page.html"
    page.write_text(_PAGE % (viewer.as_uri(), json.dumps(xml).replace("<", "\\u003c")))
    command = [find_program("chromium"), "--headless", "--no-sandbox", "--disable-gpu"]
    command += ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    command += [f"--user-data-dir={folder / 'profile'}", "--virtual-time-budget=5000"]
    command += ["--dump-dom", *options, page.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    return json.loads(html.unescape(re.search(r'<pre id="found".*?>(.*?)</pre>', dom)[1]))


if __name__ == "__main__":
    source = Path(sys.argv[1]).read_text()
    bounds = re.findall(r'Bounds x="(\d+)" y="(\d+)" width="(\d+)" height="(\d+)"', source)
    size = [max(int(box[axis]) + int(box[axis + 2]) for box in bounds) + 200 for axis in (0, 1)]
    with tempfile.TemporaryDirectory() as scratch:
        draw(
            source,
            Path(scratch),
            f"--screenshot={sys.argv[2]}",
            f"--window-size={size[0]},{size[1]}",
        )
