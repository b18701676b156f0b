"""The comment silences a real finding."""

import json
import subprocess
import sys

report = json.loads(subprocess.check_output([sys.executable, "-m", "perdure", "check", "page.py", "--format", "json"]))
assert (report["findings"], report["silenced"]) == ([], 1)
