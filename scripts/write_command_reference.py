"""Write the commands' own help to the file that `docs/commands.md` includes."""

import subprocess
import sys
from pathlib import Path

OUTPUT_PATH = Path(__file__).parents[1] / "build" / "command-reference.md"

command = [sys.executable, "-m", "typer", "labelkit.cli.app", "utils", "docs", "--name", "labelkit"]
reference = subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout
OUTPUT_PATH.parent.mkdir(exist_ok=True)
OUTPUT_PATH.write_text(reference[reference.index("\n## ") :], encoding="utf-8")
