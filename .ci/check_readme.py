"""Check the README's code and output against scripts/quickstart.py and the file of what that printed."""

import re
import sys
from pathlib import Path

blocks = re.findall(r"```(\w+)\n(.*?)```", Path("README.md").read_text(), re.DOTALL)
code = [text for kind, text in blocks if kind == "python"]
if code[0] != Path("scripts/quickstart.py").read_text():
    sys.exit("The README's first example differs from scripts/quickstart.py.")
printed = Path(sys.argv[1]).read_text()
if any(text not in printed for kind, text in blocks if kind == "text"):
    sys.exit(f"The README's output differs from the quickstart's:\n{printed}")
for example in code[1:]:
    exec(example, {})
print("The README's examples ran.")
